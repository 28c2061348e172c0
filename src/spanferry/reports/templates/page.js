// Opens examples, collapses long tables and switches views. The page is readable without it.

const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const getById = (id) => document.getElementById(id);

const figures = [...getById("gallery").content.children];
const groups = JSON.parse(getById("gallery").dataset.groups);
const dialog = document.querySelector("dialog");

function openExamples(button) {
  const examples = groups[button.dataset.group].map((index) => figures[index].cloneNode(true));
  const countText = `${examples.length} example${examples.length === 1 ? "" : "s"}.`;
  getById("dialog-title").textContent = button.title;
  getById("legend").textContent = examples.length
    ? `${countText} ${button.closest("article").dataset.legend}`
    : "These examples were omitted to limit the page size.";
  getById("examples").replaceChildren(...examples);
  dialog.showModal();
  dialog.scrollTop = 0;
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-group]");
  if (button) openExamples(button);
  else if (target === dialog) dialog.close();
});

// In a notebook's frame, following a fragment link would load the notebook's own URL.
for (const link of queryAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    getById(link.getAttribute("href").slice(1)).scrollIntoView();
  });
}

/** Make `buttons` mutually exclusive and select the first. `onSelect` receives its dataset. */
function bindRadioGroup(buttons, onSelect) {
  for (const button of buttons) {
    button.addEventListener("click", () => {
      for (const sibling of buttons) sibling.setAttribute("aria-pressed", sibling === button);
      onSelect(button.dataset);
    });
  }
  buttons[0]?.click();
}

bindRadioGroup(queryAll("[data-view]"), ({ view }) => {
  for (const article of queryAll("article")) {
    article.classList.toggle("inactive", article.id !== view);
  }
});

for (const container of queryAll(".collapsible")) {
  const toggleButton = document.createElement("button");
  toggleButton.className = "expand-toggle";
  const { rowLimit, noun } = container.dataset;
  let facet = "";
  let isExpanded = false;
  const updateRows = () => {
    const rows = queryAll("[data-row]", container);
    const matchingRows = rows.filter((row) => !facet || row.dataset.row === facet);
    const visibleRows = new Set(isExpanded ? matchingRows : matchingRows.slice(0, rowLimit));
    for (const row of rows) row.hidden = !visibleRows.has(row);
    toggleButton.hidden = matchingRows.length <= rowLimit;
    toggleButton.textContent = isExpanded ? "Show fewer" : `Show ${matchingRows.length} ${noun}`;
  };
  toggleButton.addEventListener("click", () => {
    isExpanded = !isExpanded;
    updateRows();
  });
  bindRadioGroup(queryAll("[data-facet]", container), (dataset) => {
    facet = dataset.facet;
    updateRows();
  });
  container.append(toggleButton);
  updateRows();
}
