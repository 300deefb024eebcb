"""How good the advice is: statuses, lessons, placement, reviews and checks of items."""
