// The Test and "List its models" buttons. They send the form as it is, and save nothing.

const LOOKS = { passed: ["good", "✓"], warning: ["warn", "!"], failed: ["bad", "✗"] };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function remark({ outcome, text }) {
  const [tone, mark] = LOOKS[outcome];
  return element("p", { className: `remark ${tone}` }, `${mark} ${text}`);
}

/** A list to pick from, which fills in the model and what the provider says of its context. */
function picker(models, { elements }) {
  const options = models.map(({ id }, index) => new Option(id, index));
  const prompt = new Option(`Choose a model (${models.length} listed)…`, "");
  const list = element("select", { ariaLabel: "Models at this address" }, prompt, ...options);
  // A stored or typed size gives way only to a listed one that is smaller, or is another model's.
  const entered = { id: elements.model.value, size: elements.context_tokens.value };
  const contextFor = ({ id, context_tokens: listed }) => {
    const isKept = entered.size && (!listed || [id, ""].includes(entered.id));
    return isKept ? Math.min(entered.size, listed ?? Infinity) : (listed ?? "");
  };
  list.onchange = () => {
    const chosen = models[list.value];
    if (!chosen) return;
    elements.model.value = chosen.id;
    elements.context_tokens.value = contextFor(chosen);
  };
  return element("p", {}, list);
}

async function probe(button) {
  const panel = button.closest(".panel");
  const status = panel.querySelector("[role=status]");
  if (panel.ariaBusy) return;
  panel.ariaBusy = "true";
  status.replaceChildren(element("progress"), " Asking the provider…");
  try {
    const body = new FormData(button.form);
    const response = await fetch(button.dataset.probe, { method: "POST", body });
    if (response.status === 504) throw new Error("A proxy gave up waiting. Let it wait for 180 seconds.");
    if (!response.ok || response.redirected) throw new Error("Reload the page, and try again.");
    const { findings, models } = await response.json();
    status.replaceChildren(...findings.map(remark));
    if (models) status.append(picker(models, button.form));
  } catch (error) {
    status.replaceChildren(remark({ outcome: "failed", text: error.message }));
  }
  panel.ariaBusy = null;
}

for (const button of document.querySelectorAll("[data-probe]")) button.onclick = () => probe(button);
