"""The variables of a job become the conventions' attributes."""

from inline_snapshot import snapshot

from otel_bridge.running.ci_attributes import ci_attributes


def test_a_pull_request_on_github():
    variables = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_SERVER_URL": "https://github.example.com",
        "GITHUB_REPOSITORY": "acme/shop",
        "GITHUB_WORKFLOW": "Agent",
        "GITHUB_RUN_ID": "99",
        "GITHUB_RUN_ATTEMPT": "2",
        "GITHUB_JOB": "review",
        "RUNNER_NAME": "runner 1",
        "GITHUB_REF": "refs/pull/7/merge",
        "GITHUB_REF_NAME": "7/merge",
        "GITHUB_REF_TYPE": "branch",
        "GITHUB_HEAD_REF": "fix-cart",
        "GITHUB_BASE_REF": "main",
        "GITHUB_SHA": "abc123",
    }
    assert ci_attributes(variables) == snapshot(
        {
            "cicd.pipeline.name": "Agent",
            "cicd.pipeline.run.id": "99",
            "cicd.pipeline.run.url.full": "https://github.example.com/acme/shop/actions/runs/99/attempts/2",
            "cicd.pipeline.task.name": "review",
            "cicd.worker.name": "runner 1",
            "vcs.provider.name": "github",
            "vcs.owner.name": "acme",
            "vcs.repository.name": "shop",
            "vcs.repository.url.full": "https://github.example.com/acme/shop",
            "vcs.ref.head.name": "fix-cart",
            "vcs.ref.head.type": "branch",
            "vcs.ref.head.revision": "abc123",
            "vcs.ref.base.name": "main",
            "vcs.change.id": "7",
        }
    )


def test_a_tag_on_gitlab():
    variables = {
        "GITLAB_CI": "true",
        "CI_PIPELINE_ID": "99",
        "CI_PIPELINE_URL": "https://gitlab.example.com/acme/web/shop/-/pipelines/99",
        "CI_JOB_NAME": "review",
        "CI_JOB_ID": "123",
        "CI_JOB_URL": "https://gitlab.example.com/acme/web/shop/-/jobs/123",
        "CI_PROJECT_NAMESPACE": "acme/web",
        "CI_PROJECT_NAME": "shop",
        "CI_PROJECT_URL": "https://gitlab.example.com/acme/web/shop",
        "CI_REPOSITORY_URL": "https://gitlab-ci-token:secret@gitlab.example.com/acme/web/shop.git",
        "CI_COMMIT_REF_NAME": "v1.0",
        "CI_COMMIT_TAG": "v1.0",
        "CI_COMMIT_SHA": "abc123",
    }
    assert ci_attributes(variables) == snapshot(
        {
            "cicd.pipeline.run.id": "99",
            "cicd.pipeline.run.url.full": "https://gitlab.example.com/acme/web/shop/-/pipelines/99",
            "cicd.pipeline.task.name": "review",
            "cicd.pipeline.task.run.id": "123",
            "cicd.pipeline.task.run.url.full": "https://gitlab.example.com/acme/web/shop/-/jobs/123",
            "vcs.provider.name": "gitlab",
            "vcs.owner.name": "acme/web",
            "vcs.repository.name": "shop",
            "vcs.repository.url.full": "https://gitlab.example.com/acme/web/shop",
            "vcs.ref.head.name": "v1.0",
            "vcs.ref.head.type": "tag",
            "vcs.ref.head.revision": "abc123",
        }
    )


def test_nothing_is_made_up():
    assert ci_attributes({"CI": "true", "GITHUB_SHA": "abc123"}) == {}
    assert ci_attributes({"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "99"}) == {
        "cicd.pipeline.run.id": "99",
        "vcs.provider.name": "github",
    }
