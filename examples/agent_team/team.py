"""Posts a message to a team's board, and writes the prompt that each member reads next."""

from pathlib import Path

TEMPLATE = Path(__file__).with_name("prompt.md").read_text(encoding="utf-8")


class Team:
    def __init__(self, conversation):
        self.roles = conversation.given["team"]
        self.board = []

    def __call__(self, message):
        self.board.append(f"[{len(self.board) + 1}] {message}")
        prompts = [{"to": name, "text": self.prompt_for(name)} for name in self.roles]
        return {"text": f"Sent to {', '.join(self.roles)}.", "prompts": prompts}

    def prompt_for(self, reader):
        values = {
            "reader": reader,
            "role": self.roles[reader],
            "size": str(len(self.roles)),
            "roster": "\n".join(f"- {name}: {role}" for name, role in self.roles.items()),
            "board": "\n".join(self.board),
        }
        text = TEMPLATE
        for key, value in values.items():
            text = text.replace("{{" + key + "}}", value)
        return text
