"""What each version of the saved-file format changed, so that every older file still opens.

The table only grows: a released version's list is never edited. A function for `Rewritten` goes in a file of
this folder, and works on plain JSON and arrays, so that later changes to the code cannot change what it does.
"""

from tdkit.core.migrations import predictor_memory
from tdkit.core.migrations.defaults import keep_first_defaults
from tdkit.core.migrations.kinds import Added, Migration, Renamed, Rewritten
from tdkit.core.migrations.ppo import rewrite_ppo

__all__ = ["MIGRATIONS", "VERSION", "Added", "Renamed", "Rewritten", "since"]

MIGRATIONS: dict[int, list[Migration]] = {
    1: [],
    2: [
        Rewritten("predictor", predictor_memory.rewrite),
        Rewritten("learner", keep_first_defaults),
        Rewritten("learner", rewrite_ppo),
    ],
}
"""By version: what turns a file of the version before into one of this version."""

VERSION = max(MIGRATIONS)


def since(version: int) -> list[Migration]:
    """What a file of this version needs, oldest first."""
    return [step for later, steps in sorted(MIGRATIONS.items()) if later > version for step in steps]
