"use strict";

// The server renders and escapes everything. This script only keeps the page current and posts what a person does.

const { channel, user } = document.body.dataset;
const errorBox = document.getElementById("error");
const dialog = document.getElementById("dialog");

function showError(text) {
  errorBox.textContent = text;
  errorBox.hidden = !text;
}

async function post(path, fields) {
  showError("");
  try {
    const response = await fetch(path, { method: "POST", body: new URLSearchParams({ channel, user, ...fields }) });
    showError(await response.text());
  } catch {
    showError("The stand-in is not running.");
  }
}

// patch leaves unchanged children in place, so that focus, selection and a click in progress survive a refresh.
function patch(list, fresh) {
  const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  const wanted = new Map([...fresh.children].map((node) => [node.dataset.key, node]));
  for (const node of [...list.children]) {
    if (node.outerHTML === wanted.get(node.dataset.key)?.outerHTML) wanted.set(node.dataset.key, node);
    else node.remove();
  }
  [...wanted.values()].forEach((node, i) => {
    if (list.children[i] !== node) list.insertBefore(node, list.children[i] ?? null);
  });
  if (atEnd) list.scrollTop = list.scrollHeight;
}

let stale = false;
let refreshing = false;

async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (stale) {
      stale = false;
      const fresh = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
      for (const list of fresh.querySelectorAll("[data-live]")) patch(document.getElementById(list.id), list);
    }
  } finally {
    refreshing = false;
  }
}

function confirmed(button) {
  const question = button.nextElementSibling;
  if (!(question instanceof HTMLTemplateElement)) return true;
  dialog.replaceChildren(question.content.cloneNode(true));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "confirm");
  });
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-action]");
  if (!button) return;
  const { ts } = button.closest("[data-ts]").dataset;
  const { action, label, value } = button.dataset;
  if (await confirmed(button)) post("/page/click", { ts, action, label, value });
});

for (const form of document.querySelectorAll(".composer")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    post("/page/send", Object.fromEntries(new FormData(form)));
    form.reset();
    form.previousElementSibling.scrollTop = form.previousElementSibling.scrollHeight;
  });
}

document.getElementById("user").addEventListener("change", (event) => {
  const query = new URLSearchParams(location.search);
  query.set("user", event.target.value);
  location.search = query;
});

errorBox.addEventListener("click", () => showError(""));

const messages = document.getElementById("messages");
messages.scrollTop = messages.scrollHeight;

// A hidden tab gives up its stream, since a browser allows only six connections to one host.
let changes;
function listen() {
  changes?.close();
  if (document.hidden) return;
  changes = new EventSource("/page/changes");
  changes.onmessage = refresh;
  changes.onopen = () => (document.body.dataset.connected = "true");
  changes.onerror = () => (document.body.dataset.connected = "false");
}
document.addEventListener("visibilitychange", listen);
listen();
