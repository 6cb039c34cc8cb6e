"""Builds projects that replay τ-bench's recorded airline conversations."""

import json

WRITE_CALLS = [
    "book_reservation",
    "cancel_reservation",
    "send_certificate",
    "update_reservation_baggages",
    "update_reservation_flights",
    "update_reservation_passengers",
]
CONFIG = """
k = 4

[adapters.recorded]
type = "replay"
path = "recordings.json"
error_when = "^Error"

[adapters.recorded.map]
case = "join('-', ['task', to_string(task_id)])"
messages = "traj"
state = "{reward: reward}"
"""


class TauBench:
    """Fifty tasks with four recordings each. Task 7 becomes the case `task-7`."""

    def __init__(self, real_data):
        self._data = (real_data / "tau-bench/gpt-4o-airline.json").read_bytes()
        records = json.loads(self._data)
        self.tasks = {f"task-{r['task_id']}": r["info"]["task"] for r in records}
        self.rewards = {(f"task-{r['task_id']}", r["trial"]): r["reward"] for r in records}

    def reward_project(self, project):
        """Each case takes the benchmark's own score at its word."""
        return self._write(project, [{"id": id, "state": {"reward": 1}} for id in self.tasks])

    def action_project(self, project):
        """Each case checks the task's write calls, and the figures that the user asked for."""
        return self._write(project, [_action_case(id, task) for id, task in self.tasks.items()])

    def _write(self, project, cases):
        project.write("evalkit.toml", CONFIG)
        project.write("recordings.json", self._data)
        project.write("cases/dev/tasks.json", json.dumps(cases, indent=1))
        return project


def _action_case(id, task):
    writes = [call for call in task["actions"] if call["name"] in WRITE_CALLS]
    case = {
        "id": id,
        "action": {
            "is": [{"name": call["name"], "args": call["kwargs"]} for call in writes],
            "order": "any",
            "among": {"name": {"$in": WRITE_CALLS}, "status": "ok"},
        },
    }
    if task["outputs"]:
        case["require_text"] = [{"number": int(output)} for output in task["outputs"]]
    return case
