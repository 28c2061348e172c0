// DOM helpers. User-supplied text is only ever inserted as text nodes, never as HTML.

export const getElement = (id) => document.getElementById(id);

const filterChildren = (children) => children.flat().filter((child) => child || child === 0);

export function createElement(tag, properties = {}, ...children) {
  const { dataset = {}, ...otherProperties } = properties;
  const element = Object.assign(document.createElement(tag), otherProperties);
  Object.assign(element.dataset, dataset);
  element.append(...filterChildren(children));
  return element;
}

export function setContent(id, ...children) {
  getElement(id).replaceChildren(...filterChildren(children));
}

/** Set the children of the element `id`, and hide it if there are none. */
export function setContentOrHide(id, ...children) {
  setContent(id, ...children);
  getElement(id).hidden = !filterChildren(children).length;
}

/** Wrap `text` in <bdi>, so that its direction does not affect the surrounding sentence. */
export const isolateText = (text) => createElement("bdi", { translate: false }, text);

export const pluralize = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;

/** Show the modal dialog `id`, and resolve to its return value, which is "" for Esc. */
export function showDialog(id) {
  const dialog = getElement(id);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true });
  });
}
