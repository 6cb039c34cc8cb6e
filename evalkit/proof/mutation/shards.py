"""Stores one shard of a mutation run beside the runs, and joins such shards."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from evalkit.core.cases import Suite
from evalkit.core.reasons import Reason
from evalkit.proof.mutation.report import REPORT_FILE, MutationReport, score_report
from evalkit.runs.shards import refuse_misfits
from evalkit.store.runs import new_run_folder
from evalkit.suite.config import Project
from evalkit.system.files import read_json, write_json


def store_shard(project: Project, report: MutationReport) -> str:
    folder = new_run_folder(project, datetime.now(UTC).isoformat(timespec="microseconds"))
    write_json(folder / REPORT_FILE, report)
    return project.name_of(folder)


def merge_mutations(project: Project, suite: Suite, folders: Sequence[Path]) -> MutationReport:
    names = [project.name_of(folder) for folder in folders]
    parts = [
        read_json(folder / REPORT_FILE, MutationReport, f"{name}/{REPORT_FILE}")
        for folder, name in zip(folders, names, strict=True)
    ]
    refuse_misfits(
        [
            (name, part.shard, {"fingerprints": part.fingerprints, "judges": part.checks})
            for name, part in zip(names, parts, strict=True)
        ]
    )
    merged = replace(
        parts[0],
        shard=None,
        chosen=sum(part.chosen for part in parts),
        resumed=0,
        rows=sorted((row for part in parts for row in part.rows), key=lambda row: row.place),
        left_out=list({entry.case: entry for part in parts for entry in part.left_out}.values()),
        noisy=any(part.noisy for part in parts),
        interrupted=False,
        quick=any(part.quick for part in parts),
        stops_at_crashes=any(part.stops_at_crashes for part in parts),
    )
    doubts = [] if merged.chosen else [Reason.of("empty_shards")]
    if unrun := merged.chosen - len(merged.rows):
        doubts.append(Reason.of("shards_unfinished", n=unrun))
    score_report(merged, suite.invariants, project.config.mutation.min_score, doubts)
    return merged
