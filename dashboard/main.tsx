import { render } from "preact";
import { keepFocusAcrossRenders } from "./views/focus.ts";
import { Page } from "./views/page.tsx";

const root = document.getElementById("page")!;
keepFocusAcrossRenders(root);
render(<Page />, root);
