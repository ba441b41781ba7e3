// What every page loads. Text from logs is only ever set as text, never as markup.

if (matchMedia("(max-width: 680px)").matches) document.querySelector(".filter-bar")?.removeAttribute("open");
if (document.querySelector("[data-chart]")) import("./charts.js");
if (document.querySelector("[role=tree]")) import("./replay.js");
