"""This writes a session that has something for every part of the page, with a given text in every field."""

from tests.views.explain.making import CachingSession


class LabelledSession(CachingSession):
    """Each row names a branch."""

    branch = "main"

    def row(self, kind, **fields):
        super().row(kind, gitBranch=self.branch, **fields)


def eventful_session(folder, text, label="shop"):
    """`text` goes into prompts, commands, paths, results and errors, and `label` into the names of things."""
    session = LabelledSession(folder, cwd=f"/home/dev/{label.replace('/', '')}")
    session.branch = label
    session.prompt(f"prompt {text}")
    session.run(f"make {text}", f"result {text}", seconds=300)
    for _ in range(3):
        session.run(f"deploy {text}", f"error {text}", failed=True)
    session.call("Read", file_path=f"/srv/{text}")
    session.call(f"mcp__{label}__search", **{text: text})
    session.stop(f"reply {text}")

    session.now += 600
    session.cached = 0
    session.prompt(f"second {text}")
    session.call()
    session.compact()
    session.model = label
    session.stop()
    return session
