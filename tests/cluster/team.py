"""A team with a namespace of its own on the cluster of `.ci/k8s`, and the shipped template."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from tests.agents.desk import Desk
from tests.agents.programs import connect
from tests.cluster import image
from tests.support.fleet import wait_until
from tests.support.github import REPO
from tests.support.programs import need

DOCS = Path(__file__).parents[2] / "docs"
KUBECONFIG = os.environ.get("FLEETRULES_TEST_CLUSTER", "")
MANAGERS_TOKEN, LANES_TOKEN = "only-the-manager-has-this", "made-up-token-of-the-lanes"


def need_cluster():
    if not KUBECONFIG:
        pytest.skip("a real cluster runs only under .ci/k8s, which needs root and cgroup v1")


class Team(Desk):
    """Its namespace and Secret are made, and its manager is set up to run Claude Code there."""

    def __init__(self):
        need_cluster()
        super().__init__()
        self.namespace = self.fleet.root.name.replace("_", "-") + "x"
        self.template_file = self.home / "job.yaml"
        (self.fleet.bin / "kubectl").symlink_to(need("kubectl"))
        self.set_up("claude")
        self.environ = {k: v for k, v in self.environ.items() if "ANTHROPIC" not in k}
        self.environ |= {"KUBECONFIG": KUBECONFIG, "GH_TOKEN": MANAGERS_TOKEN}
        self.environ |= {"EDDA_MANAGER_JOB_TEMPLATE": str(self.template_file)}
        self.run("git add . && git commit -qm Fleet && git push -q")

        self.kubectl("create", "namespace", self.namespace)
        secrets = connect("claude", self.home, self.model.url) | {"GH_TOKEN": LANES_TOKEN}
        literals = (f"--from-literal={name}={value}" for name, value in secrets.items())
        self.kubectl("create", "secret", "generic", "fleetrules-lane", *literals)
        self.template = self._shipped_template()
        self._reach_the_stand_ins()
        self.save_template()
        wait_until(lambda: self.items("serviceaccounts"))

    def _shipped_template(self):
        text = (DOCS / "kubernetes/job.yaml").read_text()
        text = text.replace("namespace: fleet", f"namespace: {self.namespace}")
        text = re.sub(r"image: .*", f"image: {image.LANE}", text)
        parse = ("create", "--dry-run=client", "--output=json", "--filename=-")
        named = text.replace("metadata:", "metadata:\n  name: x", 1)
        return json.loads(self.kubectl(*parse, stdin=named))

    def _reach_the_stand_ins(self):
        """`shared` is the one folder that both a pod and the test see, at the same path."""
        self.shared, socket = self.fleet.root / "shared", self.fleet.root / "socket"
        self.shared.mkdir()
        for path in (self.shared, socket):
            path.chmod(0o777)
        (self.shared / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {socket}\n')
        mounts = {"shared": self.shared, "socket": socket}
        self.pod["hostNetwork"] = True
        self.pod["volumes"] = [{"name": n, "hostPath": {"path": str(p)}} for n, p in mounts.items()]
        self.lane["volumeMounts"] = [{"name": n, "mountPath": str(p)} for n, p in mounts.items()]
        variables = {"GH_CONFIG_DIR": str(self.shared), "SHARED": str(self.shared)}
        variables |= {name: self.environ[name] for name in ("GH_HOST", "GH_TELEMETRY")}
        # gh learns the repository from a remote's address, and our origin is not on its host.
        remote = f'[remote "github"]\nurl = http://github.localhost/{REPO}\n'
        (self.shared / "gitconfig").write_text(remote)
        variables |= {"GIT_CONFIG_GLOBAL": str(self.shared / "gitconfig")}
        self.lane["env"] += [{"name": name, "value": value} for name, value in variables.items()]

    @property
    def pod(self):
        return self.template["spec"]["template"]["spec"]

    @property
    def lane(self):
        return self.pod["containers"][0]

    def save_template(self):
        self.template_file.write_text(json.dumps(self.template))

    def use_script(self, script):
        """In place of the agent. `hold` says so in the shared folder, and waits to be ended."""
        text = f"hold() {{ touch $SHARED/holding; sleep 600; }}; {script}"
        self.environ["EDDA_MANAGER_DISPATCH_COMMAND"] = json.dumps(["bash", "-c", text])

    def wait_until_holding(self):
        wait_until((self.shared / "holding").exists, seconds=120)
        (self.shared / "holding").unlink()

    def wait_until_over(self):
        def is_over(job):
            return {"Complete", "Failed"} & {c["type"] for c in job["status"].get("conditions", ())}

        wait_until(lambda: time.sleep(0.5) or all(map(is_over, self.items("jobs"))), seconds=180)

    def kubectl(self, *words, stdin=""):
        command = [need("kubectl"), f"--kubeconfig={KUBECONFIG}", f"--namespace={self.namespace}"]
        return subprocess.check_output([*command, *words], input=stdin, text=True, env=self.environ)

    def items(self, kind):
        return json.loads(self.kubectl("get", kind, "--output=json"))["items"]

    def close(self):
        self.kubectl("delete", "cronjobs,jobs", "--all", "--wait=false")
        self.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")
        super().close()
