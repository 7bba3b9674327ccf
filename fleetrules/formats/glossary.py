"""The rules that our output cites, and what each covers here. `docs/words.md` lists them.

The numbers are those of edda's fleet rules. The manager follows them whatever `rules.md` says.
"""

MEANINGS = {
    "R1": "Who may start what: a ready, free issue is claimed first and then waits its turn for a"
    " lane. The first claim wins.",
    "R2": "Of several pull requests for one issue, the one with more changed files is kept. None"
    " is closed.",
    "R3": "A lane is watched until it ends. One that ends without a pull request has died, and its"
    " work is kept.",
    "R7": "Nothing irreversible: where something is unknown or in the way, nothing is started,"
    " deleted or overspent.",
    "R8": "Where no rule covers a case, the manager adds one to its own section, once, and follows"
    " it.",
    "R9": "A manager is known by `machine/role`.",
    "R10": "The truth goes on the issue: the manager says there what failed or why it gave up, and"
    " asks nobody.",
    "R11": "Nothing starts through a dead login, a provider that is down or a failing machine,"
    " until that has passed.",
    "R13": "A claim stands until it is struck through. After a release, the next attempt waits"
    " longer each time.",
    "R14": "A machine spends at most its daily budget in one UTC day. A lane counts at its whole"
    " budget until it is measured.",
    "R15": "Each turn is judged once. A cost of exactly zero is a failure, and an unmeasured one"
    " is never zero.",
    "R17": "Only a receipt says that a lane has ended; silence does not.",
    "R21": "No work is started twice or too early: not while a pull request delivers the issue, or"
    " another issue must come first.",
    "R25": "Machines share the rules on `origin/main`, once `rules-ref` names it.",
}
