roles: [clerk]
predicate: path-prefix('/warehouse/orders') and method(GET, POST, PATCH)
mongo:
  readFilter: { site: "@user.site" }
  writeFilter: { site: "@user.site" }
  mergeRequest: { site: "@user.site" }
  allowBulkPatch: true
