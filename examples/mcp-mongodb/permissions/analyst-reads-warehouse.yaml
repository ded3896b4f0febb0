roles: [analyst]
predicate: path-prefix('/warehouse') and method(GET)
