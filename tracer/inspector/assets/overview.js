// After Back, a browser shows the form as it was left, above the rows from before it was changed.
"use strict";

addEventListener("pageshow", ({ persisted }) => {
  if (persisted) document.querySelector("form.filters").reset();
});
