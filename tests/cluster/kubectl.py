"""A stand-in for kubectl and its cluster, which is the JSON file that it is given.

It knows the few requests that fleetrules makes. Nothing runs: a test writes each status itself.
"""

import json
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit


def matching(things, query):
    name = query["labelSelector"].partition("=")[2]
    found = [t for t in things.values() if name in ("", t["metadata"]["labels"]["fleetrules/job"])]
    return {"items": found}


def create(cluster, job, query):
    name = job["metadata"]["name"]
    if name in cluster["jobs"]:
        sys.exit(f'Error from server (AlreadyExists): jobs.batch "{name}" already exists')
    if "dryRun" not in query:
        cluster["jobs"][name] = job | {"status": {}}
    return job


def request(cluster, verb, address):
    url = urlsplit(address)
    query, (*_, parent, last) = dict(parse_qsl(url.query)), url.path.split("/")
    match verb, last:
        case "create", "selfsubjectaccessreviews":
            wanted = json.load(sys.stdin)["spec"]["resourceAttributes"]
            asked = "{verb} {resource}/{subresource}".format(**wanted).rstrip("/")
            return {"status": {"allowed": asked not in cluster["denied"]}}
        case "create", "jobs":
            return create(cluster, json.load(sys.stdin), query)
        case "get", "jobs" | "pods":
            return matching(cluster[last], query)
        case "get", "events":
            return {"items": cluster["events"]}
        case "get", "log":
            return f"the log of {parent}\n"
    assert (verb, parent) == ("delete", "jobs")
    cluster["pods"].pop(last, None)
    return cluster["jobs"].pop(last, None) or sys.exit("Error from server (NotFound): no such Job")


def answer(cluster, words):
    if words[:2] == ["patch", "--local"]:
        return sys.stdin.read()
    if words == ["config", "current-context"]:
        return cluster["context"]
    context, verb, _, target, *_ = words
    asked = f"{verb} {target}"
    cluster["requests"].append(asked)
    if context != "--context=home":
        return {"items": []}
    fault = next((f for f in cluster["faults"] if f["on"] in asked and f["times"]), None)
    if fault:
        fault["times"] -= 1
        if fault["lands"]:
            request(cluster, verb, target)
        return fault["out"] or sys.exit(fault["error"])
    if verb == "patch":
        cluster["pods"][target]["status"] = cluster["when_stopped"]
        return ""
    return request(cluster, verb, target)


def main(path, *words):
    cluster = json.loads(Path(path).read_text())
    try:
        said = answer(cluster, list(words))
    finally:
        Path(path).write_text(json.dumps(cluster))
    sys.stdout.buffer.write((said if isinstance(said, str) else json.dumps(said)).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
