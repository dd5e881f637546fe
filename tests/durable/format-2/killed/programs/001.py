from decimal import Decimal
print(await look(1), await pay(1, Decimal('9.50')))
with open('notes.txt', 'w') as file: file.write('kept')
