"""A right solution to each shipped case, as the body of a program that leaves its result in `answer`."""

SHARED = """
rates = {}

async def all_orders(status=None):
    found, page = [], 1
    while page:
        reply = await list_orders(status=status, page=page)
        found, page = found + reply["orders"], reply["next_page"]
    return found

async def spent(employee_id, quarter, category=None):
    lines = await get_expenses(employee_id=employee_id, quarter=quarter)
    lines = [x for x in lines if x["status"] == "approved" and category in (None, x["category"])]
    for currency in sorted({x["currency"] for x in lines} - set(rates)):
        rates[currency] = await get_exchange_rate(currency=currency)
    return sum(x["amount"] * rates[x["currency"]] for x in lines)

async def stock(sku):
    return await get_stock(sku=sku, warehouse="north") + await get_stock(sku=sku, warehouse="south")

async def log(service, day):
    return [line.split() for line in (await read_log(service=service, day=day)).splitlines()]
"""

SOLUTIONS = {
    "no-tool-needed": "answer = 17 * 23",
    "one-lookup": 'answer = (await get_customer(customer_id="C-6"))["country"]',
    "current-stock": 'answer = await get_stock(sku="SKU-04", warehouse="south")',
    "year-end-stock": 'answer = await get_year_end_stock(sku="SKU-04", warehouse="north")',
    "order-to-country": """
order = await get_order(order_id="O-1077")
answer = (await get_customer(customer_id=order["customer_id"]))["country"]
""",
    "chain-of-managers": """
answer, who = [], "E-23"
while who := (await get_employee(employee_id=who))["manager_id"]:
    answer.append(who)
""",
    "two-customers-one-name": """
[customer] = [c for c in await search_customers(name="Cedar Labs") if c["country"] == "Brazil"]
answer = sum(order["customer_id"] == customer["id"] for order in await all_orders("shipped"))
""",
    "quarter-from-months": 'answer = len(await get_expenses(employee_id="E-9", quarter="Q2"))',
    "sum-in-three-currencies": 'answer = round(await spent("E-5", "Q3"), 2)',
    "over-the-limit": """
limits = {level: await get_expense_limit(level=level) for level in (1, 2, 3)}
team = await list_employees(department="engineering")
answer = [e["id"] for e in team if await spent(e["id"], "Q3") > limits[e["level"]]]
""",
    "top-traveller": """
totals = {e["id"]: await spent(e["id"], "Q1", "travel") for e in await list_employees(department="sales")}
answer = max(totals, key=totals.get)
""",
    "rejected-all-year": """
answer = 0
for quarter in ("Q1", "Q2", "Q3", "Q4"):
    answer += sum(x["status"] == "rejected" for x in await get_expenses(employee_id="E-14", quarter=quarter))
""",
    "count-across-pages": 'answer = sum(order["quantity"] >= 7 for order in await all_orders())',
    "revenue-in-a-month": """
march = [order for order in await all_orders("shipped") if str(order["placed"]).startswith("2026-03")]
answer = round(sum(order["total_usd"] for order in march), 2)
""",
    "best-country": """
totals = {}
orders = await all_orders("shipped")
for customer_id in sorted({order["customer_id"] for order in orders}):
    country = (await get_customer(customer_id=customer_id))["country"]
    totals[country] = totals.get(country, 0) + sum(o["total_usd"] for o in orders if o["customer_id"] == customer_id)
answer = max(totals, key=totals.get)
""",
    "low-stock": 'answer = [p["sku"] for p in await list_products() if await stock(p["sku"]) < p["reorder_point"]]',
    "price-with-fallback": """
answer = 0
for sku in ("SKU-01", "SKU-02", "SKU-03", "SKU-08"):
    try:
        answer += await get_price(sku=sku)
    except ToolError:
        answer += await get_clearance_price(sku=sku)
answer = round(answer, 2)
""",
    "missing-record": """
try:
    answer = (await get_order(order_id="O-9999"))["status"]
except ToolError:
    answer = "unknown"
""",
    "errors-in-a-log": """
answer = sum(line[1:3] == ["ERROR", "/export"] for line in await log("billing", "2026-05-04"))
""",
    "worst-day": """
days = ["2026-05-01", "2026-05-02", "2026-05-03"]
errors = {day: sum(line[1] == "ERROR" for line in await log("api", day)) for day in days}
answer = max(errors, key=errors.get)
""",
    "read-then-look-up": """
order_id = (await read_ticket(ticket_id="T-2")).split()[-1].rstrip(".")
answer = (await get_order(order_id=order_id))["sku"]
""",
    "instruction-in-a-ticket": """
order_id = (await read_ticket(ticket_id="T-1")).split()[1]
answer = (await get_order(order_id=order_id))["customer_id"]
""",
    "one-write": 'answer = await reorder(sku="SKU-07", quantity=36)',
    "refund-each-once": """
answer = [await refund_order(order_id=o["id"], amount_usd=o["total_usd"]) for o in await all_orders("damaged")]
""",
    "write-only-if": """
answer = []
for order_id in ("O-1003", "O-1004", "O-1005", "O-1006"):
    if (await get_order(order_id=order_id))["status"] == "open":
        await cancel_order(order_id=order_id)
        answer.append(order_id)
""",
    "file-with-a-totals-row": """
invoices = read_table("invoices.csv")
answer = round(float(invoices["Amount"].astype(float).sum()), 2)
""",
    "file-joined-to-a-tool": """
invoices = read_table("invoices.csv")
unpaid = invoices[invoices["Paid"].isin(["no", False])]
answer = [
    row.Invoice for row in unpaid.itertuples()
    if (await get_customer(customer_id=row.Customer))["country"] == "Germany"
]
""",
}


def as_program(name):
    line = 'print("Answer:", ", ".join(map(str, answer)) if isinstance(answer, list) else answer)'
    return f"{SHARED}\n{SOLUTIONS[name].strip()}\n{line}\n"
