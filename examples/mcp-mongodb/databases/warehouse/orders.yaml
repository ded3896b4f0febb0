mcp:
  enabled: true
  description: Customer orders, each for one inventory item. The status is open, picked, shipped or cancelled.
  examples:
    - description: Open orders, oldest first, with the item to pick
      action: query
      args:
        filter: { status: open }
        sort: { placed_at: 1 }
        expand: [item]
    - description: How many orders were cancelled
      action: size
      args:
        filter: { status: cancelled }

# A schema can also be written in place.
jsonSchema:
  type: object
  required: [site, customer, item_id, quantity, status]
  properties:
    site: { type: string, enum: [leeds, lyon, rotterdam], description: The site that ships the order. }
    customer: { type: string, minLength: 1 }
    item_id: { type: string, description: The _id of the inventory item. }
    quantity: { type: integer, minimum: 1 }
    total: { type: number, minimum: 0, description: "Quantity times unit price, in euros." }
    status: { type: string, enum: [open, picked, shipped, cancelled] }
    placed_at: { bsonType: date }

rels:
  - { rel: item, type: MANY_TO_ONE, role: OWNING, target-coll: inventory, ref-field: item_id }

aggrs:
  - uri: top-customers
    stages:
      - $match: { status: { $var: status } }
      - $group: { _id: $customer, orders: { $sum: 1 }, total: { $sum: $total } }
      - $set: { total: { $round: [$total, 2] } }
      - $sort: { total: -1 }
      - $limit: { $var: [top, 5] }
    mcp:
      enabled: true
      description: The customers with the highest order value in euros, among orders in one status.
      params:
        status: { type: string, enum: [open, picked, shipped, cancelled], required: true }
        top: { type: integer, default: 5, required: false, description: How many customers to return. }
      examples:
        - description: The three best customers by shipped value
          args: { status: shipped, top: 3 }
