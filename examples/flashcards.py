"""A whole flashcard app. The service keeps the cards, the answers and the schedule.

Usage: python examples/flashcards.py DECK.csv NAME [URL], with a key in TUTORTRACE_KEY if one is
needed: an admin's, since this adds the cards too. The deck has the columns `front` and `back`.
"""

import csv
import os
import sys
from datetime import datetime
from pathlib import Path

from tutortrace.client import Client, Interaction, Item

NEW_CARDS = 10  # in one sitting
RATINGS = "1 again, 2 hard, 3 good, 4 easy: "


def add_deck(client: Client, deck: Path) -> dict[str, dict[str, str]]:
    """Returns the cards by id. An item without skills is a card, and the deck is their course."""
    with deck.open(encoding="utf-8-sig", newline="") as file:
        cards = {f"{deck.stem}/{card['front']}": card for card in csv.DictReader(file)}
    client.update_items(Item(item_id=card_id, course=deck.stem) for card_id in cards)
    return cards


def ask(client: Client, student: str, card_id: str, card: dict[str, str]) -> None:
    """Shows the card until it is recalled."""
    while True:
        input(f"\n{card['front']}  (Enter shows the back) ")
        print(card["back"])
        while (typed := input(RATINGS).strip()) not in ("1", "2", "3", "4"):
            pass
        rating = int(typed)
        answer = Interaction(student_id=student, item_id=card_id, correct=rating > 1, rating=rating)
        client.record([answer])
        if answer.correct:
            return


def study(client: Client, deck: Path, student: str) -> None:
    cards, course = add_deck(client, deck), deck.stem
    while due := client.recommend(student, 1, strategy="review", course=course).items:
        ask(client, student, due[0].item_id, cards[due[0].item_id])
    met = {review.item_id for review in client.reviews(student, course=course)}
    for card_id in [card_id for card_id in cards if card_id not in met][:NEW_CARDS]:
        ask(client, student, card_id, cards[card_id])
    if first := next(client.reviews(student, course=course), None):
        print(f"\nCome back on {datetime.fromtimestamp(first.review_at / 1000):%d %B at %H:%M}.")


if __name__ == "__main__":
    url = sys.argv[3] if len(sys.argv) > 3 else "http://127.0.0.1:8000"
    with Client(url, os.environ.get("TUTORTRACE_KEY")) as client:
        study(client, Path(sys.argv[1]), sys.argv[2])
