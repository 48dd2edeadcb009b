// The labelling bench's page. Python holds every label; this holds the tab and the selection.

const KEYS = "1234567890";
const PATIENCE_MS = 8000;
const HELP =
  "Click images, then a class. Keys: arrows move, space selects, 1 to 0 give a class, " +
  "/ types one, Enter confirms, C confirms all, S skips, U undoes, N is the next batch.";

// Text always goes in as text nodes, so that no name can become markup.
function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children);
  return node;
}

function render({ model, el }) {
  let tab = "label";
  let cursor = 0;
  let selected = new Set();
  let shown = "";
  let silence = null;
  const view = () => model.get("_view");
  const cards = () => view().cards[tab];

  function send(action, value) {
    model.send({ action, value });
    root.setAttribute("aria-busy", "true");
    silence ??= setTimeout(() => {
      notice.textContent =
        "No answer yet, so the last change is not saved. If the kernel was restarted, run the cell again.";
    }, PATIENCE_MS);
  }

  // An action goes to the selected cards, or else to the one under the cursor, which then moves on.
  function take() {
    const chosen = cards().filter((card, n) => (selected.size ? selected.has(card.file) : n === cursor));
    const next = cards().findIndex((card, n) => n > cursor && !card.done && !chosen.includes(card));
    cursor = next >= 0 ? next : Math.max(0, cards().findIndex((card) => !card.done && !chosen.includes(card)));
    selected = new Set();
    drawCards();
    gallery.focus({ preventScroll: true });
    return chosen;
  }

  function label(chosen, nameOf) {
    const pairs = chosen.map((card) => [card.file, nameOf(card)]).filter(([, name]) => name);
    if (pairs.length) send("label", pairs);
  }

  const assign = (name) => label(take(), () => name);
  // What a card shows in bold is what gets confirmed: its label, or failing that the suggestion.
  const asShown = (card) => (card.done ? "" : card.mark.label || card.suggestion);
  const confirm = () => label(take(), asShown);
  const confirmAll = () => label(cards(), asShown);
  const accept = () => label(take(), (card) => card.suggestion);
  const skip = () => cards().length && send("skip", take().map((card) => card.file));
  const undo = () => view().canUndo && send("undo");
  const next = () => send("next", tab);

  function toggle(n, range = false) {
    const [from, to] = range ? [Math.min(cursor, n), Math.max(cursor, n)] : [n, n];
    const on = range || !selected.has(cards()[n].file);
    for (const card of cards().slice(from, to + 1)) selected[on ? "add" : "delete"](card.file);
    move(n);
  }

  function move(n) {
    cursor = Math.max(0, Math.min(n, cards().length - 1));
    drawCards();
    gallery.children[cursor]?.scrollIntoView({ block: "nearest" });
  }

  function onKey(event) {
    if (event.target === input || event.altKey) return;
    const columns = getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
    const name = view().classes[KEYS.indexOf(event.key)]?.[0];
    const onGallery = {
      arrowleft: () => move(cursor - 1),
      arrowright: () => move(cursor + 1),
      arrowup: () => move(cursor - columns),
      arrowdown: () => move(cursor + columns),
      " ": () => cards().length && toggle(cursor, event.shiftKey),
      enter: confirm,
    };
    const plain = {
      ...(event.target === gallery ? onGallery : {}),
      ...(name ? { [event.key]: () => assign(name) } : {}),
      escape: () => (selected.clear(), drawCards()),
      "/": () => input.focus(),
      c: confirmAll,
      a: accept,
      s: skip,
      u: undo,
      n: next,
    };
    const act = (event.ctrlKey || event.metaKey ? { z: undo } : plain)[event.key.toLowerCase()];
    if (!act) return;
    event.preventDefault();
    event.stopPropagation();
    // A key that is held down must not run through batches that nobody has looked at.
    if (!event.repeat || event.key.startsWith("Arrow")) act();
  }

  function cardElement(card, n) {
    const sure = `${Math.round(100 * card.confidence)}%`;
    const lines = card.done
      ? [card.mark.label ? `✓ ${card.mark.label}` : "skipped", ""]
      : card.mark.label
        ? [card.mark.label, `rather ${card.suggestion}?`]
        : card.suggestion ? [`${card.suggestion}?`, sure] : ["?", ""];
    const states = { done: card.done, cursor: n === cursor };
    return element(
      "div",
      {
        role: "option",
        id: `${gallery.id}-${n}`,
        class: Object.keys(states).filter((name) => states[name]).join(" "),
        "aria-selected": String(selected.has(card.file)),
        onclick: (event) => toggle(n, event.shiftKey),
      },
      element("img", { src: model.get("_pictures")[card.file] || "data:,", alt: "", draggable: "false" }),
      element("b", {}, lines[0]),
      element("span", {}, lines[1]),
      element("small", {}, card.file),
    );
  }

  function drawCards() {
    const nothing = tab === "label" ? "No image is left to label." : "No label is in doubt.";
    gallery.replaceChildren(...(cards().length ? cards().map(cardElement) : [element("p", {}, nothing)]));
    gallery.setAttribute("aria-activedescendant", `${gallery.id}-${cursor}`);
    hint.textContent = selected.size ? `Give the ${selected.size} selected:` : "Give the framed image:";
  }

  // The second half of a double click would reach the next image, or a batch that nobody has seen.
  const once = (act) => (event) => event.detail > 1 || act();
  const button = (text, onclick, more = {}) => element("button", { type: "button", onclick, ...more }, text);

  function draw() {
    const state = view();
    const files = JSON.stringify([tab, cards().map((card) => card.file)]);
    if (files !== shown) {
      [shown, selected] = [files, new Set()];
      cursor = Math.max(0, cards().findIndex((card) => !card.done));
    }
    const hadFocus = root.contains(document.activeElement) && document.activeElement !== input;
    const open = (name) => state.cards[name].filter((card) => !card.done).length;
    tabs.replaceChildren(
      ...Object.entries({ label: "Label", doubts: "Doubts" }).map(([name, title]) =>
        button(`${title} (${open(name)})`, () => ((tab = name), draw()), {
          role: "tab",
          "aria-selected": String(tab === name),
        }),
      ),
    );
    status.replaceChildren(element("b", {}, `${state.progress}. `), state.error);
    notice.textContent = state.notice;
    classes.replaceChildren(
      ...state.classes.map(([name, count], n) =>
        element(
          "button",
          { type: "button", onclick: once(() => assign(name)), "aria-label": name },
          ...(n < KEYS.length ? [element("kbd", {}, KEYS[n])] : []),
          name,
          element("small", {}, count),
        ),
      ),
    );
    names.replaceChildren(...state.classes.map(([name]) => element("option", { value: name })));
    const doubts = tab === "doubts";
    const nothing = { disabled: !cards().some(asShown) };
    actions.replaceChildren(
      button(doubts ? "Keep all" : "Confirm all", once(confirmAll), { class: "main", ...nothing }),
      button(doubts ? "Keep" : "Confirm", confirm, nothing),
      ...(doubts ? [button("Take suggestion", accept, nothing)] : []),
      button(doubts ? "Remove label" : "Skip", skip, { disabled: !cards().length }),
      button("Undo", undo, { disabled: !state.canUndo }),
      button("Next batch", next),
    );
    help.textContent = doubts ? `${HELP} A takes the suggestion.` : HELP;
    command.textContent = state.command;
    drawCards();
    if (hadFocus) gallery.focus({ preventScroll: true });
  }

  function typed(act) {
    if (input.value.trim()) act(input.value);
    input.value = "";
  }

  const id = `gmdbook-${Math.random().toString(36).slice(2)}`;
  const tabs = element("div", { role: "tablist", class: "row" });
  const status = element("p", { role: "status" });
  const notice = element("p", { role: "alert" });
  const hint = element("small");
  const classes = element("div", { class: "row classes" });
  const names = element("datalist", { id: `${id}-names` });
  const input = element("input", {
    "aria-label": "Class name",
    placeholder: "class name",
    list: names.id,
    onkeydown: (event) => {
      if (event.key === "Enter" && !event.isComposing) typed(cards().length ? assign : (name) => send("add", name));
      if (event.key === "Escape") gallery.focus();
    },
  });
  const adder = button("Add class", () => typed((name) => send("add", name)));
  const actions = element("div", { class: "row" });
  const gallery = element("div", {
    id,
    role: "listbox",
    tabindex: "0",
    "aria-label": "Images",
    "aria-multiselectable": "true",
  });
  const [help, command] = [element("p"), element("code")];
  const root = element(
    "div",
    // JupyterLab must not take the keys for its own, nor a label's $ for a formula.
    { class: "gmdbook-bench mathjax_ignore", "data-lm-suppress-shortcuts": "true", onkeydown: onKey },
    tabs,
    status,
    notice,
    hint,
    classes,
    element("div", { class: "row" }, input, names, adder, actions),
    gallery,
    element("footer", {}, help, "Each change is saved at once. To fit a model: ", command),
  );
  el.append(root);
  draw();
  model.on("change:_view", () => {
    clearTimeout(silence);
    silence = null;
    root.removeAttribute("aria-busy");
    draw();
  });
  return () => clearTimeout(silence);
}

export default { render };
