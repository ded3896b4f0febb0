descriptor:
  uri: warehouse
  enabled: true
  # Each lookup obeys the caller's permissions, so a clerk sees one site here too.
  runAs: caller

mcp:
  enabled: true
  description: Orders, the items that they are for and those items' suppliers, joined in one query.
  examples:
    - description: Items that are running out, and who supplies them
      args:
        query: "{ lowStock(limit: 5) { sku site quantity supplier { name leadTimeDays } } }"
    - description: The latest open orders, with the stock to fill them
      args:
        query: "query ($status: Status!) { orders(status: $status, limit: 5) { id customer quantity item { name quantity } } }"
        variables: { status: OPEN }

schema: |
  enum Status { OPEN PICKED SHIPPED CANCELLED }

  "One product at one site."
  type Item {
    id: ID!
    sku: String
    name: String
    category: String
    site: String
    quantity: Int
    "In euros."
    unitPrice: Float
    supplier: Supplier
    "Newest first."
    orders(limit: Int = 10): [Order!]
  }

  type Order {
    id: ID!
    customer: String
    site: String
    quantity: Int
    "In euros."
    total: Float
    status: Status
    placedAt: DateTime
    item: Item
  }

  type Supplier {
    id: ID!
    name: String
    country: String
    leadTimeDays: Int
    items(limit: Int = 20): [Item!]
  }

  type Query {
    item(id: ID!): Item
    "Items with fewer than `below` in stock, scarcest first."
    lowStock(below: Int! = 10, limit: Int = 20): [Item!]
    "Orders, newest first."
    orders(status: Status, since: DateTime, skip: Int! = 0, limit: Int! = 20): [Order!]
    suppliers: [Supplier!]
  }

mappings:
  Status: { OPEN: open, PICKED: picked, SHIPPED: shipped, CANCELLED: cancelled }

  Item:
    id: _id
    unitPrice: unit_price
    supplier: { db: warehouse, collection: suppliers, find: { _id: { $fk: supplier_id } } }
    orders:
      db: warehouse
      collection: orders
      find: { item_id: { $fk: _id } }
      sort: { placed_at: -1 }
      limit: { $arg: limit }

  Order:
    id: _id
    placedAt: placed_at
    item: { db: warehouse, collection: inventory, find: { _id: { $fk: item_id } } }

  Supplier:
    id: _id
    leadTimeDays: lead_time_days
    items:
      db: warehouse
      collection: inventory
      find: { supplier_id: { $fk: _id } }
      sort: { _id: 1 }
      limit: { $arg: limit }

  Query:
    item: { db: warehouse, collection: inventory, find: { _id: { $arg: id } } }
    lowStock:
      db: warehouse
      collection: inventory
      find: { quantity: { $lt: { $arg: below } } }
      sort: { quantity: 1, _id: 1 }
      limit: { $arg: limit }
    orders:
      db: warehouse
      collection: orders
      stages:
        - $ifarg: [status, { $match: { status: { $arg: status } } }]
        - $ifarg: [since, { $match: { placed_at: { $gte: { $arg: since } } } }]
        - $sort: { placed_at: -1, _id: 1 }
        - $skip: { $arg: skip }
        - $limit: { $arg: limit }
    suppliers: { db: warehouse, collection: suppliers, sort: { name: 1 } }
