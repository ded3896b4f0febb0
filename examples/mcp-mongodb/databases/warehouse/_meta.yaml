mcp:
  enabled: true
  description: Stock, customer orders and suppliers of a hardware wholesaler with sites in Leeds, Lyon and Rotterdam.
