// Progress for slow forms, previews that keep the chosen file, labels, and a live status.

async function fetchPage(options) {
  const response = await fetch(location.href, options);
  if (!response.ok) throw new Error(`The server answered ${response.status}.`);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function say(button, ...content) {
  document.querySelector(".busy")?.remove();
  const note = Object.assign(document.createElement("span"), { className: "busy", role: "status" });
  note.append(...content);
  button.after(note);
}

// No page can fill in a file or a secret, so the new form takes over the old one's inputs.
async function preview(form, button) {
  try {
    const page = await fetchPage({ method: "POST", body: new FormData(form, button) });
    const fresh = page.querySelector("form.connect");
    if (!fresh) return location.reload(); // Signed out.
    for (const input of form.querySelectorAll("[type=file], [type=password], textarea")) {
      page.getElementById(input.id).replaceWith(input);
    }
    fresh.querySelector(".field-typed")?.remove();
    form.replaceWith(fresh);
    fresh.querySelector(".errorlist, #preview button")?.scrollIntoView({ block: "nearest" });
  } catch (error) {
    form.ariaBusy = null;
    say(button, error.message);
  }
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (!form.dataset.busy) return;
  if (form.ariaBusy) return event.preventDefault(); // A double click.
  form.ariaBusy = "true";
  say(button, document.createElement("progress"), button.dataset.busy ?? form.dataset.busy);
  if (button.name !== "preview") return;
  event.preventDefault();
  preview(form, button);
});

// A preview describes the form as it was. It outlasts typing the secret, which it often asks for.
document.addEventListener("input", ({ target }) => {
  if (target.closest("#preview, [name=credential-secret]")) return;
  const preview = document.querySelector("#preview");
  // The next preview starts from what was ticked in this one.
  for (const box of preview?.querySelectorAll("[type=checkbox]:checked") ?? []) {
    preview.before(Object.assign(box, { type: "hidden", value: "on" }));
  }
  preview?.remove();
});

addEventListener("pageshow", () => {
  document.querySelector(".busy")?.remove();
  for (const form of document.forms) form.ariaBusy = null;
});

// On a phone, each row of a list is a card, whose values need their columns' names.
for (const cell of document.querySelectorAll(":is(#result_list, .records:has(thead)) tbody td")) {
  cell.dataset.label = cell.closest("table").rows[0].cells[cell.cellIndex].textContent.trim();
  cell.classList.toggle("blank", /^[-–]$/.test(cell.textContent));
}

// Django's pickers hide the field that has the label, and give their own box none.
window.django?.jQuery?.(() => {
  for (const select of document.querySelectorAll("select:has(+ .select2)")) {
    const picker = select.nextElementSibling;
    const box = picker.querySelector("input") ?? picker.querySelector("[role=combobox]");
    box.ariaLabel = select.labels[0]?.textContent;
  }
});

for (let live; (live = document.querySelector("[data-live]")); ) {
  await new Promise((resolve) => setTimeout(resolve, 1500));
  live.replaceWith((await fetchPage()).getElementById(live.id));
}
