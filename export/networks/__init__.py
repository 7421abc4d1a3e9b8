"""USCorUNet and PADReg, in published and compact form."""
