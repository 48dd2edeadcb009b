// The browser's half of gmdbook.book.marking.Canvas. It draws the boxes that Python holds, and
// tells Python what the pointer did. A box is [top, left, height, width] in the scene's pixels.
const SVG = "http://www.w3.org/2000/svg";
// In screen pixels: the movement that makes a click a drag, and the side of a corner's handle.
const SLOP = 4;
const HANDLE = 9;
// The size on screen at a zoom of 1.
const [WIDE, HIGH] = [720, 520];

function element(name, attributes) {
  const node = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return node;
}

const rectangle = ([y, x, height, width], look) =>
  element("rect", { x, y, width, height, "vector-effect": "non-scaling-stroke", ...look });
const between = ([y0, x0], [y1, x1]) =>
  [Math.min(y0, y1), Math.min(x0, x1), Math.abs(y1 - y0), Math.abs(x1 - x0)];
const corners = ([y, x, h, w]) => [[y, x], [y, x + w], [y + h, x], [y + h, x + w]];
const holds = ([y, x, h, w], [row, col]) => row >= y && row <= y + h && col >= x && col <= x + w;

function render({ model, el }) {
  const svg = element("svg", { tabindex: 0, role: "application", "aria-label": "Scene to mark" });
  svg.style.cssText = "display: block; cursor: crosshair; touch-action: none; user-select: none";
  // Otherwise JupyterLab takes the keys and the right button for the notebook.
  el.dataset.lmSuppressShortcuts = "true";
  el.style.cssText = `overflow: auto; max-width: 100%; max-height: ${HIGH + 20}px; display: block`;
  const [photo, layer] = [element("image", { preserveAspectRatio: "none" }), element("g", {})];
  svg.append(photo, layer);
  el.append(svg);
  // The drag under way: where it began, the box that it changes if any, and the box so far.
  let drag = null;

  const scale = () => {
    const [height, width] = model.get("shape");
    return model.get("zoom") * Math.min(WIDE / width, HIGH / height);
  };
  const selected = () => model.get("boxes").find((box) => box.id === model.get("selected"));
  // Of boxes inside one another, the smallest is meant.
  const under = (point) =>
    model.get("boxes").filter((box) => holds(box.place, point))
      .sort((a, b) => a.place[2] * a.place[3] - b.place[2] * b.place[3])[0];

  function pointOf(event) {
    const [frame, [height, width]] = [svg.getBoundingClientRect(), model.get("shape")];
    const within = (share) => Math.min(Math.max(share, 0), 1);
    return [
      within((event.clientY - frame.top) / frame.height) * height,
      within((event.clientX - frame.left) / frame.width) * width,
    ];
  }

  function frame() {
    const [height, width] = model.get("shape");
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    Object.assign(svg.style, { width: `${width * scale()}px`, height: `${height * scale()}px` });
    for (const [key, value] of Object.entries({ href: model.get("image"), width, height })) {
      photo.setAttribute(key, value);
    }
    paint();
  }

  function paint() {
    const shapes = [];
    for (const box of model.get("boxes")) {
      const place = drag?.box?.id === box.id && drag.place ? drag.place : box.place;
      const dashes = { "stroke-dasharray": box.suggested ? "5 4" : "none", fill: "none" };
      shapes.push(rectangle(place, { ...dashes, stroke: "#0009", "stroke-width": 3.5 }));
      const kind = box.suggested ? "suggestion" : "mark";
      const look = { stroke: box.colour, "stroke-width": 2, fill: "transparent", class: kind };
      const outline = rectangle(place, { ...dashes, ...look });
      outline.appendChild(element("title", {})).textContent = box.label;
      shapes.push(outline);
      const side = HANDLE / scale();
      for (const [y, x] of box.id === model.get("selected") ? corners(place) : []) {
        const handle = [y - side / 2, x - side / 2, side, side];
        shapes.push(rectangle(handle, { fill: "#fff", stroke: "#000", class: "handle" }));
      }
    }
    if (drag?.place && !drag.box) shapes.push(rectangle(drag.place, { stroke: "#fff", fill: "#fff3" }));
    layer.replaceChildren(...shapes);
  }

  svg.onpointerdown = (event) => {
    if (drag || event.button !== 0) return;
    svg.setPointerCapture(event.pointerId);
    svg.focus({ preventScroll: true });
    const [start, box] = [pointOf(event), selected()];
    const near = ([y, x]) => Math.hypot(y - start[0], x - start[1]) * scale() < HANDLE;
    const corner = box ? corners(box.place).findIndex(near) : -1;
    drag = { pointer: event.pointerId, start, anchor: start };
    // Only the selected box can be dragged, so that a new one may begin inside its neighbour.
    if (corner >= 0) Object.assign(drag, { box, anchor: corners(box.place)[3 - corner] });
    else if (box && holds(box.place, start)) Object.assign(drag, { box, anchor: null });
  };
  svg.onpointermove = (event) => {
    if (event.pointerId !== drag?.pointer) return;
    const point = pointOf(event);
    const [down, across] = [point[0] - drag.start[0], point[1] - drag.start[1]];
    if (!drag.place && Math.hypot(down, across) * scale() < SLOP) return;
    const [y, x, ...sides] = drag.box?.place ?? [];
    drag.place = drag.anchor ? between(drag.anchor, point) : [y + down, x + across, ...sides];
    paint();
  };
  svg.onpointerup = (event) => {
    if (event.pointerId !== drag?.pointer) return;
    const { place, box, start } = drag;
    drag = null;
    if (!place) model.send({ action: "click", id: under(start)?.id ?? 0 });
    else model.send({ action: "draw", id: box?.id ?? 0, place, scene: model.get("scene") });
    paint();
  };
  svg.onpointercancel = () => {
    drag = null;
    paint();
  };
  svg.oncontextmenu = (event) => {
    event.preventDefault();
    event.stopPropagation();
    model.send({ action: "remove", id: under(pointOf(event))?.id ?? 0 });
  };
  svg.onkeydown = (event) => {
    if (!["Delete", "Backspace"].includes(event.key)) return;
    event.preventDefault();
    model.send({ action: "remove", id: model.get("selected") });
  };
  for (const name of ["image", "shape", "zoom"]) model.on(`change:${name}`, frame);
  for (const name of ["boxes", "selected"]) model.on(`change:${name}`, paint);
  frame();
}

export default { render };
