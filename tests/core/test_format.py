"""The lock on the saved-file format: no field of state changes without a migration.

saved_fields/N.txt lists parts and predictors' records with the fields that they had in version N.
"""

import dataclasses
import inspect
from collections import Counter
from pathlib import Path

import inventory
import pytest

from tdkit.core import migrations
from tdkit.core.migrations import Added, Renamed, Rewritten
from tdkit.predictor.saving import RECORDS

FOLDER, WHERE = Path(__file__).with_name("saved_fields"), "tests/core/saved_fields"


def lines(name):
    path = FOLDER / f"{name}.txt"
    text = path.read_text() if path.exists() else ""
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def listed(version):
    pairs = (line.split(":") for line in lines(version))
    return {name: set(fields.split()) for name, fields in pairs}


def saved_classes():
    unsaved = set(lines("unsaved"))
    parts = {cls.__name__: cls for cls in inventory.parts() if not inventory.lineage(cls) & unsaved}
    return parts | {f"record {tag}": cls for tag, cls in RECORDS.items()}


def is_record(name):
    return name.startswith("record ")


def saved_fields(name, cls):
    if not is_record(name):
        return [field.name for field in cls._fields if field.saved]
    return [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else cls._fields


def carried(name, cls, fields, steps):
    """The fields that an older file has once it is migrated."""
    for step in steps:
        if isinstance(step, Rewritten) or is_record(name) or step.part not in inventory.lineage(cls):
            continue
        if isinstance(step, Added):
            fields = fields | {step.field}
        elif step.old in fields:
            fields = fields - {step.old} | {step.new}
    return fields


def may_restate(name, cls, before, after, steps):
    """Is there anything in these migrations that could turn one list of fields into the other?"""
    kind = "predictor" if is_record(name) else "learner"
    if before == after or any(isinstance(step, Rewritten) and step.kind == kind for step in steps):
        return True
    parameters = inspect.signature(cls).parameters.values() if is_record(name) else []
    optional = {parameter.name for parameter in parameters if parameter.default is not parameter.empty}
    return before <= after <= before | optional


def complaint(name, cls):
    """What must be done about this class, if anything."""
    present, newest = saved_fields(name, cls), f"{WHERE}/{migrations.VERSION}.txt"
    line, fields = " ".join([f"{name}:", *present]), None
    for version, steps in sorted(migrations.MIGRATIONS.items()):
        if fields is not None:
            fields = carried(name, cls, fields, steps)
        stated = listed(version).get(name)
        if stated is not None and (fields is None or may_restate(name, cls, fields, stated, steps)):
            fields = stated
    if fields is None:
        return f"{name} is new. Add '{line}' to {newest} or, if it is never saved, its name to unsaved.txt."
    if fields == set(present):
        return None
    if is_record(name):
        how = f"a default for a new field, or else Rewritten('predictor', edit); and '{line}' in {newest}"
    else:
        how = f"Added('{name}', field) or Renamed('{name}', old, new), on the class that declares the field"
    if name in listed(migrations.VERSION):
        how += f". If version {migrations.VERSION} is not released, its line there can become '{line}'"
    gained, lost = sorted(set(present) - fields), sorted(fields - set(present))
    return f"{name} gained {gained} and lost {lost}, so add a migration to src/tdkit/core/migrations: {how}."


def test_saved_fields_change_only_by_migration():
    complaints = [complaint(name, cls) for name, cls in saved_classes().items()]
    if any(complaints):
        pytest.fail("\n".join(filter(None, complaints)), pytrace=False)


def test_the_lists_and_the_migrations_name_classes_that_exist():
    named = {name for version in migrations.MIGRATIONS for name in listed(version)}
    named |= {step.part for step in migrations.since(0) if not isinstance(step, Rewritten)}
    gone = named - saved_classes().keys()
    gone |= set(lines("unsaved")) - {cls.__name__ for cls in inventory.parts()}
    assert not gone, f"Rename or delete {sorted(gone)} in {WHERE} and in the migrations"


def test_no_two_parts_share_a_name():
    """Migrations find a part by its name."""
    counts = Counter(cls.__name__ for cls in inventory.parts())
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_lock_notices_a_field_and_accepts_its_migration(monkeypatch):
    clock = saved_classes()["Clock"]
    longer = type("Clock", (clock,), {"__annotations__": {"laps": int}})
    assert "add a migration" in complaint("Clock", longer)
    monkeypatch.setitem(migrations.MIGRATIONS, 99, [Added("Clock", "turns")])
    assert "add a migration" in complaint("Clock", longer)
    monkeypatch.setitem(migrations.MIGRATIONS, 100, [Renamed("Clock", "turns", "laps")])
    assert complaint("Clock", longer) is None
