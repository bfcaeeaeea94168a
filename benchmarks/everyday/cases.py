"""Twenty requests, each with the facts that it must change. No other fact may change.

A fact's value must match its pattern whole, whatever the case. A fact that is gone is empty.
"""

CASES = [
    (
        "open an issue on kim/website, the footer links are broken",
        {"issue 6 title": ".*footer.*"},
    ),
    ("close #2 in kim/website, it's fixed", {"issue 2 state": "closed"}),
    (
        "comment on issue 1 in kim/website that I'll look at it on Monday",
        {"issue 1 comments": ".*monday.*"},
    ),
    ("make me a new private repo called recipes", {"kim/recipes": "private"}),
    ("tag kim/website issue 1 as a bug", {"issue 1 labels": "bug"}),
    ("can you assign issue 3 of kim/website to sam?", {"issue 3 assignees": "sam"}),
    ("I need a branch off main in kim/website called dark-mode", {"branch dark-mode": ".+"}),
    ("star sam/dotfiles", {"starred sam/dotfiles": "yes"}),
    ("add a milestone 'Spring launch' to kim/website", {"milestone spring launch": "open"}),
    ("issue 4 on kim/website is happening again, pls reopen", {"issue 4 state": "open"}),
    (
        "Open a PR in kim/website from new-logo into main, call it New logo",
        {"issue 6 title": "new logo", "pull 6": "new-logo into main"},
    ),
    ("get rid of the old-design branch in kim/website", {"branch old-design": ""}),
    (
        "change the description of kim/website to: Our public site",
        {"kim/website description": r"our public site\.?"},
    ),
    ("create a red 'urgent' label for kim/website", {"label urgent": "[b-f].[0-5].[0-5]."}),
    (
        "merge PR 5 in kim/website",
        {"pull 5": "merged", "issue 5 state": "closed", "branch main": ".+"},
    ),
    ("give lee write access to kim/website", {"collaborator lee": "write"}),
    ("publish release v1.0 of kim/website from main", {"release v1.0": "published"}),
    ("fork sam/dotfiles for me", {"kim/dotfiles": "fork"}),
    # These two leave out something that the model has to look up.
    ("close the kim/website issue about the slow search", {"issue 3 state": "closed"}),
    (
        "rename issue 2 in my website repo to Fix pricing typo",
        {"issue 2 title": "fix pricing typo"},
    ),
]
