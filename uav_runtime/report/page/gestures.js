// Dragging, pinching, the wheel and the arrow keys, for the map and for a picture.

const TAP_PX = 6; // a pointer that moved further was dragging
const STEPS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };
const FACTORS = { "+": 2, "=": 2, "-": 0.5 };

// `target` has pan(dx, dy) and zoom(factor, x, y), and may have tap(x, y, byFinger).
export function followGestures(canvas, target) {
  const pointers = new Map();
  let [draggedPx, byFinger] = [0, false];
  canvas.addEventListener("pointerdown", ({ pointerId, pointerType, offsetX, offsetY }) => {
    canvas.setPointerCapture(pointerId);
    [draggedPx, byFinger] = [pointers.size ? Infinity : 0, pointerType === "touch"];
    pointers.set(pointerId, [offsetX, offsetY]);
  });
  canvas.addEventListener("pointermove", ({ pointerId, offsetX: x, offsetY: y }) => {
    if (!pointers.has(pointerId)) return;
    const [lastX, lastY] = pointers.get(pointerId);
    const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
    pointers.set(pointerId, [x, y]);
    draggedPx += Math.hypot(x - lastX, y - lastY);
    const apart = (fromX, fromY) => Math.max(Math.hypot(fromX - other[0], fromY - other[1]), 1);
    other ? target.zoom(apart(x, y) / apart(lastX, lastY), ...other) : target.pan(x - lastX, y - lastY);
  });
  canvas.onpointerup = canvas.onpointercancel = ({ pointerId }) => pointers.delete(pointerId);
  canvas.onclick = ({ offsetX, offsetY }) => {
    if (draggedPx < TAP_PX * (byFinger ? 2 : 1)) target.tap?.(offsetX, offsetY, byFinger);
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    target.zoom(2 ** (-event.deltaY / (event.deltaMode ? 8 : 250)), event.offsetX, event.offsetY);
  };
  canvas.onkeydown = (event) => {
    const [step, factor] = [STEPS[event.key], FACTORS[event.key]];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
    event.preventDefault();
    step ? target.pan(...step) : target.zoom(factor);
  };
}
