export { barX, dot, line, plot, rectY, ruleX, ruleY } from "@observablehq/plot";
export { scaleLinear } from "d3";
