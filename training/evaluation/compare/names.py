"""What can be compared, and how the data can be split."""

from enum import StrEnum


class Contestant(StrEnum):
    ENAS_KT = "enas-kt"
    NO_REDUCTION = "no-reduction"
    RANDOM_SEARCH = "random-search"
    FIXED = "fixed"  # the usual inputs, and convolution, attention and FFN in every block
    RECURRENT = "recurrent"  # no search: the recurrent path alone, on every input
    # The ablations of the paper's table 4. "Selected" inputs are those that the search chose.
    ALL_CONCAT = "all-concat"  # A
    SELECTED_CONCAT = "selected-concat"  # B
    SELECTED_HIERARCHICAL = "selected-hierarchical"  # C
    SELECTED_CONVOLUTION = "selected-convolution"  # D
    SEARCHED_CONCAT = "searched-concat"  # E
    SEARCHED_ALL = "searched-all"  # F
    SEARCHED_RETRAINED = "searched-retrained"  # from new weights, as the ablations are
    SAINT = "saint"
    SAINT_PLUS = "saint+"
    DKT = "dkt"
    SAKT = "sakt"
    AKT = "akt"
    BKT = "bkt"
    LIVE = "live"
    BOOSTING = "boosting"
    BEST_LR = "best-lr"
    ITEM_MEAN = "item-mean"


class SplitBy(StrEnum):
    STUDENT = "student"
    TIME = "time"
