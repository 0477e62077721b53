// The content behind a changed item.

import { get, url } from "../../api.js";
import { h } from "../../dom.js";
import { openDialog } from "../../parts/dialogs.js";
import { load } from "../../parts/states.js";

export function viewer() {}
