"""What a user does at the bench, apart from how it looks."""

import dataclasses
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gmdbook.errors import GmdbookError
from gmdbook.io.labels import tidy_labels
from gmdbook.io.writing import reads_back
from gmdbook.labelling.collection import Collection
from gmdbook.labelling.estimate import Estimate
from gmdbook.labelling.label_file import Content, LabelFile

TABS = ("label", "doubts")


class Mark(NamedTuple):
    """All that is noted of one file."""

    label: str = ""
    skipped: bool = False
    checked: bool = False


@dataclasses.dataclass(frozen=True)
class Card:
    """An image on offer, with its `mark` at that time, and the label that the model suggests.

    A suggestion stays while the card is shown, so that the user confirms what was looked at.
    """

    file: str
    mark: Mark
    suggestion: str = ""
    confidence: float = 0.0


class _Step(NamedTuple):
    """One change, as `undo` needs it."""

    before: dict[str, Mark]
    after: dict[str, Mark]
    new_classes: list[str]
    cards: dict[str, list[Card]]


class Session:
    """Offers `images` in batches of `batch`, and keeps their labels in `table`.

    Attributes
    ----------
    cards : those on show in each of `TABS`.
    notice : a sentence on the last change, if it did not go as asked.
    """

    def __init__(
        self, images: Collection, table: LabelFile, classes: Iterable[str], batch: int
    ) -> None:
        self.images, self.table, self.batch = images, table, batch
        self.cards: dict[str, list[Card]] = {tab: [] for tab in TABS}
        self.steps: list[_Step] = []
        self.notice = ""
        self.classes: list[str] = []
        self.labels: dict[str, str] = {}
        self._fitted: tuple[dict[str, str], set[str]] | None = None
        self._unsure: list[str] = []
        self._adopt(table.read())
        self.classes += [name for name in self._spelled(classes) if name not in self.classes]
        self._refill()

    @property
    def estimate(self) -> Estimate:
        """The model of the present labels. It is fitted late, when a change is safely noted."""
        if self._fitted != (self.labels, self.skipped):
            wanted = [*self._unsure, *(card.file for card in self.cards["label"])]
            self._estimate = Estimate(self.images, self.labels, self.skipped, wanted)
            self._fitted, self._unsure = (self.labels, self.skipped), self._estimate.least_sure()
        return self._estimate

    def mark(self, file: str) -> Mark:
        """What this bench last saw noted of `file`."""
        return _mark_in(self._content, self.labels, file)

    def is_done(self, card: Card) -> bool:
        """Whether the user has dealt with `card`."""
        return self.mark(card.file) != card.mark

    def label(self, labels: Mapping[str, str]) -> None:
        """Give files these labels. Giving a file the label that it has confirms it."""
        names = dict(zip(labels, self._spelled(labels.values()), strict=True))
        marks = {
            file: Mark(name, checked=name == self.labels.get(file)) for file, name in names.items()
        }
        self._change(marks, names.values())

    def skip(self, files: Iterable[str]) -> None:
        """Leave `files` without a label, and offer them no more."""
        self._change({file: Mark(skipped=True) for file in files}, [])

    def add_class(self, name: str) -> None:
        """Add a class that no image has yet."""
        self._change({}, self._spelled([name]))

    def undo(self) -> None:
        """Take back this bench's last change, where nobody has changed the same files since."""
        if self.steps:
            step = self.steps[-1]
            self._write(step.before, step.after, dropped=step.new_classes)
            self.cards = self.steps.pop().cards
            self._refill()

    def next_batch(self, tab: str) -> None:
        """Replace the cards of `tab`, after taking in what other benches have done."""
        self.notice = ""
        self._adopt(self.table.read())
        self.cards[tab] = self._new_cards(tab)
        self._refill()

    def _change(self, marks: dict[str, Mark], classes: Iterable[str]) -> None:
        if unknown := [file for file in marks if file not in self.images.positions]:
            raise GmdbookError(f"{unknown[0]!r} is no image of {self.images.folder}.")
        seen = {file: self.mark(file) for file in marks}
        new = [name for name in dict.fromkeys(classes) if name not in self.classes]
        written = self._write(marks, seen, added=new)
        if written or new:
            before = {file: seen[file] for file in written}
            self.steps.append(_Step(before, written, new, dict(self.cards)))
        self._refill()

    def _write(
        self,
        marks: dict[str, Mark],
        expected: dict[str, Mark],
        added: Iterable[str] = (),
        dropped: Iterable[str] = (),
    ) -> dict[str, Mark]:
        """Write those `marks` whose files still have their `expected` label, and return them."""
        with self.table.editing() as content:
            labels = self._labels_in(content)
            written = {
                file: mark
                for file, mark in marks.items()
                if labels.get(file, "") == expected[file].label
            }
            for file, mark in written.items():
                content.set_label(file, mark.label)
                content.skipped.discard(file)
                content.checked.pop(file, None)
                content.skipped.update([file] * mark.skipped)
                content.checked.update([(file, mark.label)] * mark.checked)
            names = dict.fromkeys([*self.classes, *content.classes, *added])
            content.classes = [name for name in names if name not in dropped]
        self.classes = [name for name in self.classes if name not in dropped]
        self._adopt(content)
        kept = [f for f, mark in marks.items() if self.labels.get(f, "") != mark.label]
        self.notice = (
            f"Changed elsewhere in the meantime, and left as they are: {', '.join(kept)}. "
            "Label them again to overrule that."
        ) * bool(kept)
        return written

    def _labels_in(self, content: Content) -> dict[str, str]:
        """The labels of this bench's images, as ``gmdbook fit`` will read them."""
        given = {f: label for f, label in content.labels().items() if f in self.images.positions}
        with warnings.catch_warnings(action="ignore"):
            return dict(zip(given, tidy_labels(list(given.values())), strict=True))

    def _adopt(self, content: Content) -> None:
        """Take `content` for the present state."""
        self._content, self.labels = content, self._labels_in(content)
        # A class keeps its place, and so its key, for as long as the bench is open.
        named = [*self.classes, *content.classes, *sorted(set(self.labels.values()))]
        self.classes = list(dict.fromkeys(named))
        self.skipped = (content.skipped & self.images.positions.keys()) - self.labels.keys()

    def _spelled(self, names: Iterable[object]) -> list[str]:
        """Each of `names` as the class that it means. One that a table would lose is refused."""
        typed = [" ".join(unicodedata.normalize("NFC", str(name)).split()) for name in names]
        for name in set(typed):
            if not reads_back(name):
                raise GmdbookError(f"{name!r} cannot name a class: a table would not keep it.")
        # The commonest spelling wins, so the present classes are listed more often than any other.
        known = self.classes * (len(set(typed)) + 1)
        with warnings.catch_warnings(action="ignore"):
            tidy = tidy_labels([*known, *dict.fromkeys(typed)])
        present = dict(zip(tidy, known, strict=False))
        meant = dict(zip(dict.fromkeys(typed), tidy[len(known) :], strict=True))
        return [present.get(meant[name], meant[name]) for name in typed]

    def _refill(self) -> None:
        """Replace a batch that is done, and fill in suggestions as soon as there are any."""
        for tab, cards in self.cards.items():
            # Doubts that the user has not begun on follow the model.
            untouched = tab == "doubts" and not any(map(self.is_done, cards))
            if untouched or all(map(self.is_done, cards)):
                self.cards[tab] = self._new_cards(tab, pass_over=False)
        if not all(card.suggestion for card in self.cards["label"]):
            suggested = self.estimate.suggestions()
            self.cards["label"] = [
                card
                if card.suggestion
                else Card(card.file, card.mark, *suggested.get(card.file, ()))
                for card in self.cards["label"]
            ]

    def _new_cards(self, tab: str, pass_over: bool = True) -> list[Card]:
        shown = {card.file for card in self.cards[tab] if pass_over}
        if tab == "doubts":
            doubts = [each for each in self.estimate.doubts() if not self.mark(each[0]).checked]
            doubts = [each for each in doubts if each[0] not in shown] or doubts
            return [Card(each[0], self.mark(each[0]), *each[1:]) for each in doubts[: self.batch]]
        suggested, files = self.estimate.suggestions(), self.estimate.next_files(self.batch, shown)
        cards = [Card(file, self.mark(file), *suggested.get(file, ())) for file in files]
        # Side by side with its like, an image with a wrong suggestion stands out.
        return sorted(cards, key=lambda card: (card.suggestion, -card.confidence))


def _mark_in(content: Content, labels: dict[str, str], file: str) -> Mark:
    label = labels.get(file, "")
    return Mark(label, not label and file in content.skipped, content.checked.get(file) == label)
