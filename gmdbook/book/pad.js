// The browser's half of gmdbook.book.pad.Pad. A stroke is sent to Python when the pen lifts.
const SIDE = 180;

function render({ model, el }) {
  const canvas = Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE });
  canvas.setAttribute("aria-label", "Drawing pad");
  canvas.style.cssText = "background: #000; border: 1px solid #888; cursor: crosshair; touch-action: none";
  const clear = Object.assign(document.createElement("button"), { textContent: "Clear" });
  clear.className = "jupyter-widgets jupyter-button widget-button";
  el.style.cssText = "display: flex; gap: 8px; align-items: flex-end; margin: 4px 0";
  el.append(canvas, clear);

  const pen = canvas.getContext("2d");
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 13, lineCap: "round", lineJoin: "round" });
  let open = null;

  function paint() {
    pen.clearRect(0, 0, SIDE, SIDE);
    for (const stroke of [...model.get("value"), ...(open ? [open] : [])]) {
      pen.beginPath();
      pen.moveTo(stroke[0][0] * SIDE, stroke[0][1] * SIDE);
      for (const [x, y] of stroke) pen.lineTo(x * SIDE, y * SIDE);
      pen.stroke();
    }
  }

  function extend(event) {
    if (!open) return;
    open.push([event.offsetX / SIDE, event.offsetY / SIDE]);
    paint();
  }

  function send(strokes) {
    open = null;
    model.set("value", strokes);
    model.save_changes();
  }

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    open = [];
    extend(event);
  };
  canvas.onpointermove = extend;
  canvas.onpointerup = canvas.onpointercancel = () => open && send([...model.get("value"), open]);
  clear.onclick = () => send([]);
  model.on("change:value", paint);
  paint();
}

export default { render };
