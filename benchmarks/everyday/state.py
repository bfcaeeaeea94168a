"""What Gitea holds before each request, and the facts that are compared afterwards."""

import base64

import httpx

SITE = "/repos/kim/website"
ISSUES = ["Login fails on Safari", "Typo on the pricing page", "Search is slow", "Images flicker"]
# What a fact is until someone sets it, so that a new issue or repository changes few facts.
UNSET = {"", "None", "False"}


def send(api: httpx.Client, method: str, path: str, **body: object) -> None:
    api.request(method, path, json=body or None).raise_for_status()


def reset(kim: httpx.Client, sam: httpx.Client) -> None:
    for api in (kim, sam):
        for repository in api.get("/user/repos").json():
            api.delete(f"/repos/{repository['full_name']}")
    send(sam, "POST", "/user/repos", name="dotfiles", auto_init=True)
    send(kim, "POST", "/user/repos", name="website", auto_init=True)
    send(kim, "PUT", f"{SITE}/collaborators/sam", permission="write")
    for name in ("question", "bug"):
        send(kim, "POST", f"{SITE}/labels", name=name, color="#336699")
    for title in ISSUES:
        send(kim, "POST", f"{SITE}/issues", title=title, body="A customer told us.")
    send(kim, "PATCH", f"{SITE}/issues/4", state="closed")
    for branch in ("old-design", "new-logo", "contact-page"):
        content = base64.b64encode(branch.encode()).decode()
        send(kim, "POST", f"{SITE}/contents/{branch}.txt", new_branch=branch, content=content)
    send(kim, "POST", f"{SITE}/pulls", title="Add a contact page", head="contact-page", base="main")


def facts(kim: httpx.Client) -> dict[str, str]:
    def listed(path: str) -> list[dict]:
        response = kim.get(path, params={"state": "all"})
        return (response.json() or []) if response.is_success else []

    found: dict[str, object] = {}
    for repository in kim.get("/repos/search").json()["data"]:
        name = repository["full_name"]
        kind = "private" if repository["private"] else "public"
        found[name] = "fork" if repository["fork"] else kind
        if name == "kim/website":
            found |= {f"{name} {k}": v for k, v in repository.items() if _is_setting(k)}
    for issue in listed(f"{SITE}/issues"):
        name, path = f"issue {issue['number']}", f"{SITE}/issues/{issue['number']}"
        found[f"{name} title"] = issue["title"]
        if issue["number"] <= len(ISSUES) + 1:  # A new issue's text is the model's to write.
            found |= {f"{name} {key}": issue[key] for key in ("state", "body", "is_locked")}
        found |= {f"{name} {key}": issue[key] for key in ("milestone", "due_date")}
        found[f"{name} labels"] = " ".join(label["name"] for label in issue["labels"])
        found[f"{name} assignees"] = " ".join(user["login"] for user in issue["assignees"] or [])
        found[f"{name} comments"] = " ".join(one["body"] for one in listed(f"{path}/comments"))
    for pull in listed(f"{SITE}/pulls"):
        branches = f"{pull['head']['label']} into {pull['base']['label']}"
        found[f"pull {pull['number']}"] = "merged" if pull["merged"] else branches
    for user in listed(f"{SITE}/collaborators"):
        access = kim.get(f"{SITE}/collaborators/{user['login']}/permission").json()
        found[f"collaborator {user['login']}"] = access["permission"]
    for release in listed(f"{SITE}/releases"):
        finished = not (release["draft"] or release["prerelease"])
        found[f"release {release['tag_name']}"] = "published" if finished else "unfinished"
    found |= {f"branch {x['name']}": x["commit"]["id"] for x in listed(f"{SITE}/branches")}
    found |= {f"label {x['name']}": x["color"] for x in listed(f"{SITE}/labels")}
    found |= {f"milestone {x['title']}": x["state"] for x in listed(f"{SITE}/milestones")}
    found |= {f"starred {x['full_name']}": "yes" for x in listed("/user/starred")}
    return {name.lower(): str(value) for name, value in found.items() if str(value) not in UNSET}


def _is_setting(key: str) -> bool:
    prefixes = ("has_", "allow_", "default_")
    return key.startswith(prefixes) or key in ("description", "website", "archived", "template")
