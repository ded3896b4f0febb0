title: Inventory item
type: object
required: [sku, name, site, quantity]
additionalProperties: false
properties:
  _id: { description: "The site's code and the SKU, as in RTM-FST-101." }
  sku: { type: string, pattern: "^[A-Z]{3}-[0-9]{3}$", description: The product's code. It is the same at every site. }
  name: { type: string, minLength: 1 }
  category: { type: string, enum: [electrical, fasteners, packaging, plumbing, safety, tools] }
  site: { type: string, enum: [leeds, lyon, rotterdam] }
  bin: { type: string, description: "Aisle and shelf, as in B-07." }
  quantity: { type: integer, minimum: 0, description: Units in stock. }
  reorder_level: { type: integer, minimum: 0, description: The item is reordered when its quantity falls below this. }
  unit_price: { type: number, minimum: 0, description: "What a customer pays, in euros." }
  unit_cost: { type: number, minimum: 0, description: "What the supplier charges, in euros." }
  supplier_id: { type: string, description: The _id of the supplier. }
  counted_at: { bsonType: date, description: The last stocktake. }
