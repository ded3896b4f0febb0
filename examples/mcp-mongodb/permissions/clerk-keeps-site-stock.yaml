# A clerk reads and changes the stock of one site, and never sees what it cost.
roles: [clerk]
predicate: path-prefix('/warehouse/inventory') and method(GET, POST, PATCH)
mongo:
  readFilter: { site: "@user.site" }
  writeFilter: { site: "@user.site" }
  mergeRequest: { site: "@user.site" }
  projectResponse: { unit_cost: 0 }
