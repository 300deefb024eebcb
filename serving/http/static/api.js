// Calls to the service. The key lasts as long as the tab.

export const key = {
  get: () => sessionStorage.getItem("tutortrace-key"),
  set: (value) => sessionStorage.setItem("tutortrace-key", value),
  forget: () => sessionStorage.removeItem("tutortrace-key"),
};

async function call(route, options) {
  const headers = { "Content-Type": "application/json" };
  if (key.get()) headers.Authorization = `Bearer ${encodeURIComponent(key.get())}`;
  const response = await fetch(`v1/${route}`, { ...options, headers }).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  if (response.ok) {
    return response.headers.get("Content-Type").includes("json") ? response.json() : response.text();
  }
  const problem = await response.json().catch(() => ({}));
  const error = new Error(problem.detail ?? `The service answered ${response.status}.`);
  throw Object.assign(error, { code: problem.code });
}

export const get = (route, query = {}) => call(`${route}?${new URLSearchParams(query)}`);
export const post = (route, body) => call(route, { method: "POST", body: JSON.stringify(body) });
