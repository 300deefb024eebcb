// Lays out an acyclic graph in layers, each node after its prerequisites (Sugiyama's method).

// `prerequisites` maps each id to the ids before it. Returns layers of nodes, and each edge as a
// path of nodes. An edge that skips a layer gets a node without an id there, so that it runs behind
// no other node.
export function layered(prerequisites) {
  const nodes = new Map();
  const layers = [];
  const paths = [];
  const add = (id, layer, before) => {
    const node = { id, layer, before };
    layers[layer] ??= [];
    layers[layer].push(node);
    return node;
  };
  function place(id) {
    if (nodes.has(id)) return nodes.get(id);
    const earlier = prerequisites.get(id).map(place);
    const layer = Math.max(-1, ...earlier.map((node) => node.layer)) + 1;
    const incomingPaths = earlier.map((start) => {
      const path = [start];
      while (path.at(-1).layer < layer - 1)
        path.push(add(null, path.at(-1).layer + 1, [path.at(-1)]));
      return path;
    });
    const node = add(
      id,
      layer,
      incomingPaths.map((path) => path.at(-1)),
    );
    paths.push(...incomingPaths.map((path) => [...path, node]));
    nodes.set(id, node);
    return node;
  }
  [...prerequisites.keys()].forEach(place);
  // Sorting each layer by the mean offset of a node's predecessors reduces edge crossings.
  const middle = (node) =>
    node.before.reduce((sum, other) => sum + other.offset, 0) / (node.before.length || 1);
  for (const layer of layers) {
    layer.sort((a, b) => middle(a) - middle(b));
    for (const [index, node] of layer.entries()) node.offset = index - (layer.length - 1) / 2;
  }
  return { layers, paths };
}
