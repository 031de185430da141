"""This reads the conventions' `cicd.*` and `vcs.*` attributes from the variables of GitHub Actions and GitLab CI."""

import re
from collections import defaultdict
from collections.abc import Mapping

from otel_bridge.model import names

_PULL_REQUEST_REF = re.compile(r"refs/pull/(\d+)/")


def ci_attributes(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the attributes of the job that has these variables, or none outside a job."""
    variables = defaultdict(str, environment)
    if variables["GITHUB_ACTIONS"] == "true":
        found = _of_github(variables)
    elif variables["GITLAB_CI"] == "true":
        found = _of_gitlab(variables)
    else:
        return {}
    return {name: value for name, value in found.items() if value}


def _of_github(variables: Mapping[str, str]) -> dict[str, str]:
    server = variables["GITHUB_SERVER_URL"]
    repository = variables["GITHUB_REPOSITORY"]
    run_id = variables["GITHUB_RUN_ID"]
    owner, _, name = repository.rpartition("/")
    url = f"{server}/{repository}" if server and repository else ""
    run_url = f"{url}/actions/runs/{run_id}" if url and run_id else ""
    if run_url and variables["GITHUB_RUN_ATTEMPT"] not in ("", "1"):
        run_url += f"/attempts/{variables['GITHUB_RUN_ATTEMPT']}"
    pull_request = _PULL_REQUEST_REF.match(variables["GITHUB_REF"])
    return {
        names.PIPELINE_NAME: variables["GITHUB_WORKFLOW"],
        names.PIPELINE_RUN_ID: run_id,
        names.PIPELINE_RUN_URL: run_url,
        names.TASK_NAME: variables["GITHUB_JOB"],
        names.WORKER_NAME: variables["RUNNER_NAME"],
        names.VCS_PROVIDER: "github",
        names.REPOSITORY_OWNER: owner,
        names.REPOSITORY: name,
        names.REPOSITORY_URL: url,
        names.BRANCH: variables["GITHUB_HEAD_REF"] or variables["GITHUB_REF_NAME"],
        names.REF_TYPE: variables["GITHUB_REF_TYPE"],
        names.REVISION: variables["GITHUB_SHA"],
        names.BASE_BRANCH: variables["GITHUB_BASE_REF"],
        names.CHANGE_ID: pull_request[1] if pull_request else "",
    }


def _of_gitlab(variables: Mapping[str, str]) -> dict[str, str]:
    ref = variables["CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"] or variables["CI_COMMIT_REF_NAME"]
    ref_type = "tag" if variables["CI_COMMIT_TAG"] else "branch"
    return {
        names.PIPELINE_NAME: variables["CI_PIPELINE_NAME"],
        names.PIPELINE_RUN_ID: variables["CI_PIPELINE_ID"],
        names.PIPELINE_RUN_URL: variables["CI_PIPELINE_URL"],
        names.TASK_NAME: variables["CI_JOB_NAME"],
        names.TASK_RUN_ID: variables["CI_JOB_ID"],
        names.TASK_RUN_URL: variables["CI_JOB_URL"],
        names.WORKER_NAME: variables["CI_RUNNER_DESCRIPTION"],
        names.VCS_PROVIDER: "gitlab",
        names.REPOSITORY_OWNER: variables["CI_PROJECT_NAMESPACE"],
        names.REPOSITORY: variables["CI_PROJECT_NAME"],
        names.REPOSITORY_URL: variables["CI_PROJECT_URL"],  # CI_REPOSITORY_URL holds the job's token.
        names.BRANCH: ref,
        names.REF_TYPE: ref_type if ref else "",
        names.REVISION: variables["CI_COMMIT_SHA"],
        names.BASE_BRANCH: variables["CI_MERGE_REQUEST_TARGET_BRANCH_NAME"],
        names.CHANGE_ID: variables["CI_MERGE_REQUEST_IID"],
    }
