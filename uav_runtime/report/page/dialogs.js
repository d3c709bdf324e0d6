// Questions, and short messages about what the operator has just done.

import { $, button, el, show } from "./dom.js";
import { said } from "./text.js";

const TOAST_MS = 4000;
let toastTimer = 0;

// A failure stays until it is tapped, or something else is said.
export function toast(text, failed = false) {
  const node = Object.assign($("toast"), { textContent: text, className: failed ? "failed" : "" });
  node.onclick = () => node.hidePopover();
  node.hidePopover(); // Shown afresh, it lies over any dialog.
  node.showPopover();
  clearTimeout(toastTimer);
  if (!failed) toastTimer = setTimeout(node.onclick, TOAST_MS);
}

// Wraps an action so that its failure is told, after these words.
export function telling(failure, action) {
  return async (...given) => {
    try {
      return await action(...given);
    } catch (error) {
      toast(`${failure}: ${said(error.message)}`, true);
    }
  };
}

export const closeDialog = () => $("dialog").close();

export function openDialog(title, ...content) {
  const close = button("×", closeDialog, { ariaLabel: "Close", className: "icon" });
  $("dialog").replaceChildren(el("div", "head", el("h2", "", title), close));
  const body = $("dialog").appendChild(el("div", "body"));
  show(body, ...content);
  if (!$("dialog").open) $("dialog").showModal();
  return body;
}

// For what cannot be undone, or costs data.
export function confirmThen(title, explanation, yes, action) {
  const agree = button(yes, () => (closeDialog(), action()), { className: "primary", id: "confirm" });
  openDialog(title, el("p", "", explanation), el("div", "actions", agree, button("Cancel", closeDialog)));
}

$("dialog").onpointerdown = ({ target }) => target === $("dialog") && closeDialog();
