"""Write scans, labels and reports for other programs and for clinics' archives."""
