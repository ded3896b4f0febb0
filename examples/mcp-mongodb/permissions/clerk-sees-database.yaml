roles: [clerk]
predicate: path('/warehouse') and method(GET)
