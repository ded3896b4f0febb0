roles: [analyst, clerk]
predicate: path('/graphql/warehouse') and method(POST)
