mcp:
  enabled: true
  description: Stock on hand, one document for each product at each site. Prices are in euros.
  writable: [_id, sku, name, category, site, bin, quantity, reorder_level, unit_price, supplier_id]
  aggregate: true
  examples:
    - description: Items with fewer than ten in stock, scarcest first
      action: query
      args:
        filter: { quantity: { $lt: 10 } }
        sort: { quantity: 1 }
    - description: One item, with its supplier
      action: get
      args: { id: RTM-FST-101, expand: [supplier] }

jsonSchema:
  schemaId: item

rels:
  - { rel: supplier, type: MANY_TO_ONE, role: OWNING, target-coll: suppliers, ref-field: supplier_id }
  - { rel: orders, type: ONE_TO_MANY, role: INVERSE, target-coll: orders, ref-field: item_id }

aggrs:
  - uri: stock-by-category
    stages:
      - $ifvar: [site, { $match: { site: { $var: site } } }]
      - $group: { _id: $category, items: { $sum: 1 }, units: { $sum: $quantity } }
      - $sort: { units: -1 }
    mcp:
      enabled: true
      description: Number of items and units in stock for each category, at one site or at all.
      params:
        site: { type: string, enum: [leeds, lyon, rotterdam], required: false, description: Leave out for all sites. }
      examples:
        - description: Stock in Rotterdam
          args: { site: rotterdam }

  - uri: to-reorder
    stages:
      - $match: { $expr: { $lt: [$quantity, $reorder_level] } }
      - $project: { sku: 1, name: 1, site: 1, supplier_id: 1, shortfall: { $subtract: [$reorder_level, $quantity] } }
      - $sort: { shortfall: -1, _id: 1 }
      - $limit: { $var: [top, 20] }
    mcp:
      enabled: true
      description: Items below their reorder level, largest shortfall first.
      params:
        top: { type: integer, default: 20, required: false, description: How many items to return. }
      examples:
        - description: The five most urgent items
          args: { top: 5 }

streams:
  - uri: low-stock
    stages:
      - $match: { fullDocument.quantity: { $lt: 10 } }
    mcp:
      enabled: true
      description: Alerts when a write leaves an item with fewer than ten in stock.
      event_type: Insert, update and replace events whose fullDocument is the item after the write.
