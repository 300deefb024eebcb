"""An estimate of what an architecture costs to serve. Unlike a timing, it is the same every run."""

from math import comb

from tutortrace.schemas.architecture import Architecture, Block, Fusion, GlobalOp, LocalOp
from tutortrace.training.enas.config import ModelConfig

CANDIDATES = 50  # in the request that is costed, after a full window
RECURRENT_LAYERS = 14  # for a history token and for a candidate alike


def reads_history(block: Block) -> bool:
    pointwise = LocalOp.NONE, GlobalOp.NONE, GlobalOp.FFN
    return any(op not in pointwise for op in (block.local, block.first, block.second))


def estimated_cost(architecture: Architecture, config: ModelConfig) -> float:
    """Counts multiplications, in square layers for each token. An elementwise step is half one."""
    width = architecture.width or config.width
    attention = 5 + 3 * config.window / width
    of_global = {GlobalOp.NONE: 0.0, GlobalOp.FFN: 2.5, GlobalOp.ATTENTION: attention}
    pair = 4 * (config.pair_width or width) / width * (architecture.fusion is Fusion.HIERARCHICAL)

    def side(inputs: int, blocks: tuple[Block, ...]) -> float:
        layers = inputs / 4 + pair * comb(inputs, 2)
        for block in blocks:
            local = 0 if block.local is LocalOp.NONE else block.local.kernel + 2
            layers += 1.5 + local + of_global[block.first] + of_global[block.second]
        return layers

    tokens, decoder = config.window + CANDIDATES, architecture.decoder
    decoded = tokens if any(map(reads_history, decoder)) else CANDIDATES
    # Attention to the encoder makes keys and values for every token.
    per_token = side(len(architecture.encoder_inputs), architecture.encoder) + 2 * len(decoder)
    per_decoded = side(len(architecture.decoder_inputs), decoder) + (attention - 2) * len(decoder)
    recurrent = RECURRENT_LAYERS * tokens * architecture.recurrent
    return (tokens * per_token + decoded * per_decoded + recurrent) * width**2
