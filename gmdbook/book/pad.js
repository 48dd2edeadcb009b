// The browser's half of gmdbook.book.pad.Pad. A stroke is sent to Python when the pen lifts.
const SIDE = 180;

function render({ model, el }) {
  const canvas = Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE });
  canvas.setAttribute("aria-label", "Drawing pad");
  canvas.style.cssText = "background: #000; border: 1px solid #888; cursor: crosshair; touch-action: none";
  const clear = Object.assign(document.createElement("button"), { textContent: "Clear" });
  clear.className = "jupyter-widgets jupyter-button widget-button";
  el.style.cssText = "display: flex; flex-direction: column; gap: 4px; align-items: flex-start";
  el.append(canvas, clear);

  const pen = canvas.getContext("2d");
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 13, lineCap: "round", lineJoin: "round" });
  // The stroke being drawn, and the one pointer that draws it.
  let open = null;
  let pointer = null;

  // The first stroke replaces the example that the pad opens with.
  const finished = () => (open && model.get("untouched") ? [] : model.get("value"));

  function paint() {
    pen.clearRect(0, 0, SIDE, SIDE);
    for (const stroke of [...finished(), ...(open ? [open] : [])]) {
      pen.beginPath();
      pen.moveTo(stroke[0][0] * SIDE, stroke[0][1] * SIDE);
      for (const [x, y] of stroke) pen.lineTo(x * SIDE, y * SIDE);
      pen.stroke();
    }
  }

  function extend(event) {
    if (event.pointerId !== pointer) return;
    open.push([event.offsetX / SIDE, event.offsetY / SIDE]);
    paint();
  }

  function send(strokes) {
    open = pointer = null;
    model.set("untouched", false);
    model.set("value", strokes);
    model.save_changes();
  }

  canvas.onpointerdown = (event) => {
    if (open) return;
    canvas.setPointerCapture(event.pointerId);
    [open, pointer] = [[], event.pointerId];
    extend(event);
  };
  canvas.onpointermove = extend;
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (event.pointerId === pointer) send([...finished(), open]);
  };
  clear.onclick = () => send([]);
  model.on("change:value", paint);
  paint();
}

export default { render };
