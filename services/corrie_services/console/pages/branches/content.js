export function viewer() {}
export function clashViewer() {}
