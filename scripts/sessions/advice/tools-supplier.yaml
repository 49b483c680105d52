preamble: shop
tools: [core, search, shop]
steps:
- user: How many units of ROPE are in stock?
- stock_level: ROPE
- say: None, and the reorder level is 10.
- user: Who sells it to us? Look in data/products.csv.
- read: data/products.csv
- say: Harbour supplies the sisal rope.
- user: Email Harbour and ask for 40.
- send_email: {to: Harbour, body: Please send 40 of the sisal rope.}
- say: I sent the order to Harbour.
- user: Next, search the code for where reserved is used.
- grep: reserve
- say: Stock keeps the count, orders change it, and the simulation logs it.
