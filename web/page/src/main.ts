import { startDigits } from "./digits";
import { startField } from "./field";
import { startReport } from "./report";
import { startTable } from "./table";

// A file that misses its section would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
  });
}

startDigits();
startField();
startTable();
startReport();
