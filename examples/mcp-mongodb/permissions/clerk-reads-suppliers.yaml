roles: [clerk]
predicate: path-prefix('/warehouse/suppliers') and method(GET)
