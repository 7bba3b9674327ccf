import json
import re

import jsonschema
import pytest

import fleetrules
from fleetrules import to_json
from tests.library.situations import SITUATIONS
from tests.project.generated import ROOT, current

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def validator(name):
    schema = json.loads((ROOT / f"docs/schemas/{name}.json").read_text("utf-8"))
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_generated_parts_are_current():
    stale = [path.name for path, text in current().items() if path.read_text("utf-8") != text]
    assert stale == [], "run: python -m tests.project.generated"


def test_real_output_fits_the_schemas():
    snapshots, plans = validator("snapshot"), validator("plan")
    for situation in SITUATIONS.values():
        snapshots.validate(json.loads(to_json(situation())))
        plans.validate(json.loads(to_json(situation().plan())))


def test_the_schemas_can_refuse():
    plan = json.loads(to_json(SITUATIONS["one_ready_issue"]().plan()))
    assert not validator("snapshot").is_valid(plan)
    plan["actions"][0]["type"] = "merge"
    assert not validator("plan").is_valid(plan)


def test_the_public_api_is_no_bigger_than_its_guide():
    guide = "".join((ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("library", "types"))
    named = set(re.findall(r"(?:`|### )(\w+)[`(\n]", guide))
    assert set(fleetrules.__all__) - named == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
