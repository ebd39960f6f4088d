"""A study's files on their way to trials, with each step worked out when it is first needed.

The checks look at these steps. One that cannot be taken raises, and stops only the checks that
need it.
"""

from functools import cached_property

import numpy as np

from aifgym.fitting.data.files.sheet import Sheet
from aifgym.fitting.data.reading import Reading
from aifgym.fitting.data.roles import editing, screens
from aifgym.fitting.data.roles.choosing import Chosen
from aifgym.fitting.data.roles.joining import joined
from aifgym.fitting.data.roles.keys import MARKERS
from aifgym.fitting.data.roles.participants import participants_of, with_participants
from aifgym.fitting.data.roles.table import Table
from aifgym.fitting.data.steps.arms import Choices
from aifgym.fitting.data.steps.decisions import a_row_a_decision
from aifgym.fitting.data.steps.ordering import Arrangement, arrange
from aifgym.fitting.data.steps.outcomes import Outcomes
from aifgym.fitting.data.steps.stimuli import with_choices_as_positions


class Trials:
    """The chosen sheets, the table of subjects if there is one, and how to read them.

    `asks_for_reward` is false where the agents are known, as they then say if they need one.
    """

    def __init__(
        self, chosen: Chosen, people: Sheet | None, reading: Reading, asks_for_reward: bool
    ) -> None:
        self.asks_for_reward = asks_for_reward
        self.chosen, self.reading, self._people = chosen, reading, people
        self.parts = [Table.of(sheet, reading) for sheet in chosen.sheets]
        self.as_saved = joined(self.parts, reading)
        marked = (x for x in MARKERS for key in self.as_saved.columns if MARKERS[x].fullmatch(key))
        self.layout = next(marked, "bandit")

    @cached_property
    def people(self) -> Table | None:
        """What the table of subjects says, for each row of the files."""
        return None if self._people is None else participants_of(self.as_saved, self._people)

    @cached_property
    def all_rows(self) -> Table:
        """Every row of the files, with every column."""
        table = with_participants(self.as_saved, self.people) if self.people else self.as_saved
        return editing.with_space_bar(table)

    @cached_property
    def kept(self) -> np.ndarray:
        """Which of those the user calls trials."""
        return editing.kept_rows(self.all_rows)

    @cached_property
    def rows(self) -> Table:
        """Those rows, as the user's keywords change them."""
        table = editing.edited(self.all_rows, self.kept)
        # Programs such as PsychoPy write a session column whether or not it is used.
        return table.without(
            [x for x in ("session", "step") if x in table and table.blank(x).all()]
        )

    @cached_property
    def signs_of_screens(self) -> list[str]:
        """The columns by which some of the rows seem to be no trials."""
        return screens.signs_of_screens(self.rows) if self.layout == "bandit" else []

    @cached_property
    def table(self) -> Table:
        """A row for each step."""
        table = self.rows
        if self.layout == "any_world" and "episode" in table and "block" not in table:
            table = table.with_column("block", table.text("episode"), table.headers["episode"])
            return table.with_column("resumes", "1").without(["episode"])
        if self.signs_of_screens:  # that stops the reading, but the real trials can be checked
            table = table.take(~screens.without_choice(table))
        is_bandit = self.layout == "bandit"
        return with_choices_as_positions(a_row_a_decision(table)) if is_bandit else table

    @cached_property
    def arrangement(self) -> Arrangement:
        """Where each step belongs."""
        return arrange(self.table)

    @cached_property
    def choices(self) -> Choices:
        """The arms, and the one that each step chose."""
        return Choices(self.table)

    @cached_property
    def outcomes(self) -> Outcomes:
        """What each arm was seen to pay at each step."""
        return Outcomes(self.table, self.choices)
